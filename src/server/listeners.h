// The server's gRPC and HTTP ports: where they listen, and which of them use TLS.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/os/state_folder.h"
#include "net/http/router.h"
#include "net/rpc/grpc_server.h"

namespace berth {

struct PortSettings {
  // True if any port may use TLS, so that a certificate is needed.
  bool WantsTls() const;

  std::string host = "127.0.0.1";
  // A port without an address uses its default number on `host`, or a free one if that is busy.
  std::optional<Address> grpc_address;
  std::optional<Address> http_address;
  std::optional<Address> mesos_address;
  std::optional<Address> yarn_address;  // YARN's REST API, if it is served.
  std::string public_host;              // The name by which other machines reach this one.
  bool insecure = false;                // Do not turn TLS on for addresses beyond loopback.
  bool tls = false;                     // Use TLS on the main ports even on loopback.
  std::string certificate_file;
  std::string key_file;
  std::vector<std::string> tls_names;  // Extra names for the generated certificate.
  size_t max_connections = 10'000;     // The limit for each port.
};

// An HTTP port to open, and the routes that it serves.
struct HttpPort {
  // When the port uses TLS. Only with kAsMainPorts does --tls apply on loopback.
  enum class Tls { kAsMainPorts, kBeyondLoopback, kNever };

  std::string name;
  std::optional<Address> address;  // If absent, `usual_port` or else a free port.
  uint16_t usual_port = 0;
  Routes routes;
  Tls tls = Tls::kBeyondLoopback;
};

// An open HTTP port. Destroying it closes the port.
struct HttpListener {
  // "127.0.0.1:8080", or "https://127.0.0.1:8080" with TLS.
  std::string ToString() const {
    return (is_secure ? "https://" : "") + server->address().ToString();
  }

  std::optional<Router> router;
  std::unique_ptr<HttpServer> server;
  bool is_secure = false;
};

// Opens a server's ports, and decides which of them use TLS. A port that is opened again, as when a
// standby takes over, keeps its number. Thread-safe.
class Listeners {
 public:
  // `authority` is the cluster's certificate authority with its key, and is needed if
  // settings.WantsTls(). With `loopback_only`, any other address is refused.
  static Result<std::unique_ptr<Listeners>> Prepare(const StateFolder& folder,
                                                    PortSettings settings,
                                                    const std::string& authority,
                                                    bool loopback_only);

  // Validates the settings and the certificate files, without opening a port or writing a file.
  static Status Check(const PortSettings& settings, bool loopback_only);

  // Opens the gRPC port, and writes its address to the state folder for local clients. Fills in
  // `server.listening`.
  Result<std::unique_ptr<GrpcServer>> OpenGrpc(GrpcServer::Settings server);
  // Removes the address that OpenGrpc wrote.
  void Withdraw() const;
  Result<std::unique_ptr<HttpListener>> OpenHttp(HttpPort port, Router::Admit admit);
  HttpPort MainHttpPort(Routes routes) const;

  // Checks that a port which cannot use TLS may listen on `address`.
  Status CheckPlain(const Address& address) const;
  Status ReloadCertificates() const;

  size_t max_connections() const { return settings_.max_connections; }
  bool grpc_is_secure() const;
  // The value of --server by which other machines reach the gRPC port. Call only after OpenGrpc.
  std::string PublicServer() const;
  // The fingerprint of the certificate authority. New tokens carry it, so that their holders can
  // verify the server. Empty if gRPC has no TLS.
  const std::string& pin() const { return pin_; }

 private:
  Listeners(StateFolder folder, PortSettings settings, bool loopback_only)
      : folder_(std::move(folder)), settings_(std::move(settings)), loopback_only_(loopback_only) {}
  Status CheckHost(const std::string& host) const;
  bool IsSecure(const std::string& host, HttpPort::Tls tls) const;
  // Chooses the port's address and certificate, and returns the server that
  // `start(ListenerSettings)` makes.
  template <class Start>
  auto Open(const HttpPort& port, Start start) -> decltype(start(ListenerSettings()));

  const StateFolder folder_;
  const PortSettings settings_;
  const bool loopback_only_;
  std::shared_ptr<Certificates> certificates_;
  std::string pin_;

  mutable std::mutex mutex_;
  std::map<std::string, Address> opened_;
};

}  // namespace berth
