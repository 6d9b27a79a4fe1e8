#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

#include "base/system.h"
#include "net/openssl.h"
#include "net/tcp_client.h"

namespace berth {
namespace {

constexpr Duration kIssuedLifetime = std::chrono::hours(24 * 90);
constexpr Duration kRereadInterval = std::chrono::seconds(1);

std::shared_ptr<SSL_CTX> MakeContext() {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS |
                                      SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  return context;
}

Result<std::shared_ptr<SSL_CTX>> ContextFor(const KeyPair& pair) {
  const std::vector<Certificate> chain = ReadCertificates(pair.certificates);
  const CryptoKey key = ReadKey(pair.key);
  if (chain.empty()) return Invalid("the first holds no certificate in PEM");
  if (key == nullptr) return Invalid("the second holds no key in PEM that has no passphrase");
  if (X509_check_private_key(chain[0].get(), key.get()) != 1)
    return Invalid("the key is not that of the certificate: {}", TakeOpensslError());
  auto context = MakeContext();
  bool good = SSL_CTX_use_certificate(context.get(), chain[0].get()) == 1 &&
              SSL_CTX_use_PrivateKey(context.get(), key.get()) == 1;
  for (size_t at = 1; at < chain.size(); ++at)
    good = good && SSL_CTX_add1_chain_cert(context.get(), chain[at].get()) == 1;
  if (!good) return Invalid("{}", TakeOpensslError());
  return context;
}

}  // namespace

Result<std::shared_ptr<Certificates>> Certificates::Load(Settings settings) {
  std::shared_ptr<Certificates> certificates(new Certificates(std::move(settings)));
  RETURN_IF_ERROR(certificates->Refresh());
  return certificates;
}

std::shared_ptr<const Certificates::Current> Certificates::current() {
  const std::lock_guard lock(mutex_);
  if (SteadyNow() - read_at_ < kRereadInterval) return current_;
  if (const Status fault = Refresh(); std::exchange(fault_, fault) != fault && !fault.ok())
    settings_.on_bad_files(fault);
  return current_;
}

Status Certificates::Reload() {
  const std::lock_guard lock(mutex_);
  return Refresh();
}

Status Certificates::Refresh() {
  read_at_ = SteadyNow();
  const bool has_files = !settings_.certificate_file.empty();
  if (WallNow() >= renew_at_) {
    issued_ =
        IssueCertificate(settings_.authority,
                         has_files ? std::vector<std::string>() : settings_.names, kIssuedLifetime);
    renew_at_ = WallNow() + kIssuedLifetime / 3;
    if (current_ != nullptr && has_files)
      current_ = std::make_shared<const Current>(
          Current{{current_->pairs[0], issued_}, current_->context});
  }
  Current next;
  if (has_files) {
    KeyPair& own = next.pairs.emplace_back();
    ASSIGN_OR_RETURN(own.certificates, ReadFile(settings_.certificate_file));
    ASSIGN_OR_RETURN(own.key, ReadFile(settings_.key_file));
  }
  next.pairs.push_back(issued_);
  if (current_ != nullptr && current_->pairs == next.pairs) return Ok();
  const auto context = ContextFor(next.pairs[0]);
  RETURN_IF_ERROR(
      Within(settings_.certificate_file + " and " + settings_.key_file, context.status()));
  next.context = *context;
  current_ = std::make_shared<const Current>(std::move(next));
  return Ok();
}

TlsSession::TlsSession(ssl_ctx_st* context, int socket) : session_(SSL_new(context), SSL_free) {
  SSL_set_fd(session_.get(), socket);
}

TlsSession TlsSession::Accept(int socket, Certificates& certificates) {
  TlsSession tls(certificates.current()->context.get(), socket);
  SSL_set_accept_state(tls.session_.get());
  return tls;
}

Result<TlsSession> TlsSession::Connect(int socket, const std::string& name,
                                       const std::string& authorities) {
  const auto context = MakeContext();
  const std::vector<Certificate> trusted = ReadCertificates(authorities);
  if (authorities.empty()) SSL_CTX_set_default_verify_paths(context.get());
  if (!authorities.empty() && trusted.empty()) return Invalid("the CA is not a certificate in PEM");
  for (const Certificate& one : trusted)
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), one.get());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  TlsSession tls(context.get(), socket);
  SSL_set_connect_state(tls.session_.get());
  SSL_set_tlsext_host_name(tls.session_.get(), name.c_str());
  if (SSL_set1_host(tls.session_.get(), name.c_str()) != 1)
    return Invalid("{}", TakeOpensslError());
  return tls;
}

Result<TlsSession::Progress> TlsSession::Read(void* data, size_t size) {
  ERR_clear_error();
  size_t bytes = 0;
  const int result = SSL_read_ex(session_.get(), data, size, &bytes);
  return Conclude(result, bytes);
}

Result<TlsSession::Progress> TlsSession::Write(const void* data, size_t size) {
  ERR_clear_error();
  size_t bytes = 0;
  const int result = SSL_write_ex(session_.get(), data, size, &bytes);
  return Conclude(result, bytes);
}

void TlsSession::Finish() { SSL_shutdown(session_.get()); }

Result<TlsSession::Progress> TlsSession::Conclude(int result, size_t bytes) {
  switch (SSL_get_error(session_.get(), result)) {
    case SSL_ERROR_NONE:
    case SSL_ERROR_WANT_READ: return Progress{bytes};
    case SSL_ERROR_WANT_WRITE: return Progress{.wants_to_write = true};
    default: break;
  }
  const bool is_plain = ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_HTTP_REQUEST;
  return Error(is_plain ? Code::kInvalidArgument : Code::kUnavailable, "{}", TakeOpensslError());
}

Result<std::string> FetchAuthority(const Address& server, const std::string& pin,
                                   Duration patience) {
  ASSIGN_OR_RETURN(TcpClient connection, TcpClient::Connect(server, patience));
  TlsSession tls(MakeContext().get(), connection.fd());
  SSL* const session = tls.session_.get();
  SSL_set_tlsext_host_name(session, kServerName);
  SSL_set_alpn_protos(session, reinterpret_cast<const unsigned char*>("\2h2"), 3);
  for (int result = 0; (result = SSL_connect(session)) != 1;) {
    const auto progress = tls.Conclude(result, 0);
    if (!progress.ok())
      return Error(Code::kUnavailable, "no TLS: {}", MessageOf(progress.status()));
    RETURN_IF_ERROR(connection.Await(progress->wants_to_write ? POLLOUT : POLLIN));
  }
  const STACK_OF(X509)* const chain = SSL_get_peer_cert_chain(session);
  for (int at = 0; at < sk_X509_num(chain); ++at) {
    if (std::string pem = ToPem(*sk_X509_value(chain, at)); PinOf(pem) == pin) return pem;
  }
  return Error(Code::kFailedPrecondition,
               "the server at {} is not of the cluster that made the token, which was not sent",
               server.ToString());
}

}  // namespace berth
