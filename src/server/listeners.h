#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/state_folder.h"
#include "net/grpc_server.h"
#include "net/router.h"

namespace berth {

struct ListenSettings {
  // Whether a port could have TLS.
  bool WantsTls() const;

  std::string host = "127.0.0.1";
  // Without these, the default port on `host`, or a free one if that is busy.
  std::optional<Address> grpc_address;
  std::optional<Address> http_address;
  std::optional<Address> mesos_address;
  std::optional<Address> yarn_address;  // Of its REST API, if it is served.
  std::string public_host;              // How other machines reach this one.
  bool insecure = false;                // No TLS just for being beyond loopback.
  bool tls = false;                     // On the main ports, also on loopback.
  std::string certificate_file;
  std::string key_file;
  std::vector<std::string> tls_names;  // Further ones for the generated certificate.
  size_t most_connections = 10'000;    // Of each port.
};

// HTTP on one port.
struct HttpPort {
  enum class Tls { kAsMainPorts, kBeyondLoopback, kNever };

  std::string name;
  std::optional<Address> address;  // As in ListenSettings.
  uint16_t usual_port = 0;
  Routes routes;
  Tls tls = Tls::kBeyondLoopback;
};

struct HttpListener {
  // "127.0.0.1:8080", after "https://" if it has TLS.
  std::string ToString() const {
    return (is_secure ? "https://" : "") + server->address().ToString();
  }

  std::optional<Router> router;
  std::unique_ptr<HttpServer> server;
  bool is_secure = false;
};

// Opens a server's ports, and decides which have TLS. A port that is opened again has the same
// number. Thread-safe.
class Listeners {
 public:
  // `authority` is needed if the settings want TLS. With `loopback_only`, all else is refused.
  static Result<std::unique_ptr<Listeners>> Prepare(const StateFolder& folder,
                                                    ListenSettings settings,
                                                    const std::string& authority,
                                                    bool loopback_only);

  // Whether ports could be opened with these settings and their files. It changes nothing.
  static Status Check(const ListenSettings& settings, bool loopback_only);

  // It also tells local clients where, until Withdraw. `server.listening` is filled in here.
  Result<std::unique_ptr<GrpcServer>> OpenGrpc(GrpcServer::Settings server);
  void Withdraw() const;
  Result<std::unique_ptr<HttpListener>> OpenHttp(HttpPort port, Router::Admit admit);
  HttpPort MainHttpPort(Routes routes) const;

  // Whether a port that never has TLS may be there.
  Status CheckPlain(const Address& address) const;
  Status ReloadCertificates() const;

  size_t most_connections() const { return settings_.most_connections; }
  bool grpc_is_secure() const;
  // How other machines reach the gRPC port, as for --server. Once that has been opened.
  std::string PublicServer() const;
  // What a token carries so that its holder knows the server; empty without TLS.
  const std::string& pin() const { return pin_; }

 private:
  Listeners(StateFolder folder, ListenSettings settings, bool loopback_only)
      : folder_(std::move(folder)), settings_(std::move(settings)), loopback_only_(loopback_only) {}
  Status CheckHost(const std::string& host) const;
  bool IsSecure(const std::string& host, HttpPort::Tls tls) const;
  // `start(Listening)` gives what listens.
  template <class Start>
  auto Open(const HttpPort& port, Start start) -> decltype(start(Listening()));

  const StateFolder folder_;
  const ListenSettings settings_;
  const bool loopback_only_;
  std::shared_ptr<Certificates> certificates_;
  std::string pin_;

  mutable std::mutex mutex_;
  std::map<std::string, Address> opened_;
};

}  // namespace berth
