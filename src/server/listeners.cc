#include "server/listeners.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/logging.h"
#include "base/os/system.h"
#include "base/strings.h"
#include "client/endpoint.h"
#include "net/tls/authority.h"
#include "net/tls/session.h"

namespace berth {
namespace {

constexpr const char* kGrpcPort = "grpc";

std::string HostOf(const PortSettings& settings, const std::optional<Address>& address) {
  return address && !address->host.empty() ? address->host : settings.host;
}

bool IsWildcard(const std::string& host) { return Address{host}.ForLocalClient().host != host; }

std::vector<std::string> NamesToCertify(const PortSettings& settings) {
  std::vector<std::string> names = LocalHostNames();
  names.insert(names.end(), settings.tls_names.begin(), settings.tls_names.end());
  for (const std::string& host : {settings.public_host, HostOf(settings, settings.grpc_address),
                                  HostOf(settings, settings.http_address)}) {
    if (!host.empty() && !IsWildcard(host)) names.push_back(host);
  }
  return names;
}

}  // namespace

bool PortSettings::WantsTls() const {
  return tls || (!insecure && !(IsLoopback(host) && IsLoopback(HostOf(*this, grpc_address)) &&
                                IsLoopback(HostOf(*this, http_address)) &&
                                IsLoopback(HostOf(*this, mesos_address))));
}

Result<std::unique_ptr<Listeners>> Listeners::Prepare(const StateFolder& folder,
                                                      PortSettings settings,
                                                      const std::string& authority,
                                                      bool loopback_only) {
  std::unique_ptr<Listeners> listeners(new Listeners(folder, std::move(settings), loopback_only));
  const PortSettings& own = listeners->settings_;
  if (!own.WantsTls()) return listeners;

  ASSIGN_OR_RETURN(listeners->certificates_,
                   Certificates::Load({.authority = authority,
                                       .names = NamesToCertify(own),
                                       .certificate_file = own.certificate_file,
                                       .key_file = own.key_file,
                                       .on_bad_files = [](const Status& fault) {
                                         LogWarning("keeping the old certificate: {}",
                                                    MessageOf(fault));
                                       }}));
  const std::string certificate = CertificateOf(authority);
  RETURN_IF_ERROR(ReplaceFile(folder.authority(), certificate));
  chmod(folder.authority().c_str(), 0644);
  if (listeners->grpc_is_secure()) listeners->pin_ = PinOf(certificate);
  return listeners;
}

Status Listeners::Check(const PortSettings& settings, bool loopback_only) {
  const Listeners listeners(StateFolder::Choose(""), settings, loopback_only);
  for (const auto& address : {settings.grpc_address, settings.http_address, settings.mesos_address})
    RETURN_IF_ERROR(listeners.CheckHost(HostOf(settings, address)));
  if (settings.yarn_address)
    RETURN_IF_ERROR(Within("YARN", listeners.CheckPlain(*settings.yarn_address)));
  if (!settings.WantsTls()) return Ok();
  return Certificates::Load({.authority = MakeAuthority(),
                             .names = NamesToCertify(settings),
                             .certificate_file = settings.certificate_file,
                             .key_file = settings.key_file})
      .status();
}

Status Listeners::CheckHost(const std::string& host) const {
  if (!loopback_only_ || IsLoopback(host)) return Ok();
  return Invalid("--no-auth works on loopback only, not on {}", host);
}

Status Listeners::CheckPlain(const Address& address) const {
  RETURN_IF_ERROR(CheckHost(address.host));
  if (settings_.insecure || IsLoopback(address.host)) return Ok();
  return Invalid(
      "its REST API has no TLS, so on {} tokens would cross the network in the clear; keep it on "
      "loopback with --yarn-web 127.0.0.1:{}, or add --insecure if that network is trusted, and "
      "--tls for the other ports",
      address.host, address.port);
}

bool Listeners::IsSecure(const std::string& host, HttpPort::Tls tls) const {
  if (tls == HttpPort::Tls::kNever) return false;
  if (IsLoopback(host)) return settings_.tls && tls == HttpPort::Tls::kAsMainPorts;
  return settings_.tls || !settings_.insecure;
}

bool Listeners::grpc_is_secure() const {
  return IsSecure(HostOf(settings_, settings_.grpc_address), HttpPort::Tls::kAsMainPorts);
}

// If the default port is busy, a free one is chosen and recorded in the state folder. Later starts
// try the recorded port first, so that agents and clients find the server again.
template <class Start>
auto Listeners::Open(const HttpPort& port, Start start) -> decltype(start(ListenerSettings())) {
  const std::lock_guard lock(mutex_);
  const Path kept = folder_.saved_port(port.name);
  const auto before = opened_.find(port.name);
  ListenerSettings listening{.address = {HostOf(settings_, port.address)},
                             .max_connections = settings_.max_connections};
  Address& address = listening.address;
  address.port =
      before != opened_.end() ? before->second.port
      : port.address
          ? port.address->port
          : ParseInteger<uint16_t>(Trim(ReadFile(kept).value_or(""))).value_or(port.usual_port);
  RETURN_IF_ERROR(port.tls == HttpPort::Tls::kNever ? CheckPlain(address)
                                                    : CheckHost(address.host));
  if (IsSecure(address.host, port.tls)) {
    BERTH_CHECK(certificates_ != nullptr);
    listening.certificates = certificates_;
  }

  auto listener = start(listening);
  if (listener.status().code() == Code::kAlreadyExists && !port.address &&
      before == opened_.end()) {
    const uint16_t busy = std::exchange(address.port, 0);
    listener = start(listening);
    RETURN_IF_ERROR(listener.status());
    LogWarning("port {} is busy; using {} from now on", busy, (*listener)->address().port);
    RETURN_IF_ERROR(ReplaceFile(kept, fmt::format("{}\n", (*listener)->address().port)));
  }
  if (listener.ok()) opened_[port.name] = (*listener)->address();
  return listener;
}

Result<std::unique_ptr<GrpcServer>> Listeners::OpenGrpc(GrpcServer::Settings server) {
  ASSIGN_OR_RETURN(
      auto grpc,
      Open({kGrpcPort, settings_.grpc_address, kDefaultGrpcPort, {}, HttpPort::Tls::kAsMainPorts},
           [&](const ListenerSettings& listening) {
             server.listening = listening;
             return GrpcServer::Start(server);
           }));
  RETURN_IF_ERROR(
      ReplaceFile(folder_.address(),
                  DescribeServer(grpc->address().ForLocalClient(), grpc_is_secure()) + "\n"));
  return grpc;
}

void Listeners::Withdraw() const { unlink(folder_.address().c_str()); }

HttpPort Listeners::MainHttpPort(Routes routes) const {
  return {"http", settings_.http_address, kDefaultHttpPort, std::move(routes),
          HttpPort::Tls::kAsMainPorts};
}

Result<std::unique_ptr<HttpListener>> Listeners::OpenHttp(HttpPort port, Router::Admit admit) {
  auto http = std::make_unique<HttpListener>();
  Router& router = http->router.emplace(std::move(port.routes), std::move(admit));
  ASSIGN_OR_RETURN(http->server, Open(port, [&](const ListenerSettings& listening) {
                     http->is_secure = listening.certificates != nullptr;
                     return HttpServer::Start(listening,
                                              std::bind_front(&Router::OnHeaders, &router));
                   }));
  return http;
}

Status Listeners::ReloadCertificates() const {
  return certificates_ != nullptr ? certificates_->Reload() : Ok();
}

std::string Listeners::PublicServer() const {
  const std::lock_guard lock(mutex_);
  Address address = opened_.at(kGrpcPort);
  if (IsWildcard(address.host)) address.host = HostName();
  if (!settings_.public_host.empty()) address.host = settings_.public_host;
  return DescribeServer(address, grpc_is_secure());
}

}  // namespace berth
