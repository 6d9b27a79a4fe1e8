#pragma once

#include <memory>
#include <mutex>

#include "base/files.h"
#include "net/address.h"
#include "net/authority.h"

struct ssl_st;
struct ssl_ctx_st;

namespace berth {

// A server presents the operator's certificate, if there is one. It also has a certificate from the
// cluster's own CA, which it renews by itself, for gRPC clients that ask for kServerName.
// Thread-safe.
class Certificates {
 public:
  struct Settings {
    // The cluster's CA, from MakeAuthority.
    std::string authority;
    // The names in the CA's certificate for this server. Unused if the operator has one.
    std::vector<std::string> names;
    // The operator's certificate and key; empty if there are none.
    std::string certificate_file;
    std::string key_file;
    std::function<void(const Status&)> on_bad_files;  // Called once for each new error.
  };
  struct Current {
    std::vector<KeyPair> pairs;
    std::shared_ptr<ssl_ctx_st> context;  // An OpenSSL context that presents the first pair.
  };

  static Result<std::shared_ptr<Certificates>> Load(Settings settings);

  // Reads the files again if a second has passed. If they are bad, the last good pair stays in use.
  std::shared_ptr<const Current> current();
  // Reads the files again at once.
  Status Reload();

 private:
  explicit Certificates(Settings settings) : settings_(std::move(settings)) {}
  Status Refresh();

  Settings settings_;
  std::mutex mutex_;
  std::shared_ptr<const Current> current_;
  KeyPair issued_;
  Time renew_at_;
  SteadyTime read_at_;
  Status fault_;
};

// TLS on a non-blocking socket, which must outlive the session. The first Read or Write does the
// handshake. Not thread-safe.
class TlsSession {
 public:
  // If `bytes` is 0, wait until the socket is writable (if `wants_to_write`) or readable, and call
  // again.
  struct Progress {
    size_t bytes = 0;
    bool wants_to_write = false;
  };

  static TlsSession Accept(int socket, Certificates& certificates);
  // The peer must have a certificate for `name` from one of `authorities`, by default the system's.
  static Result<TlsSession> Connect(int socket, const std::string& name,
                                    const std::string& authorities);

  // kInvalidArgument if the peer speaks plain HTTP.
  Result<Progress> Read(void* data, size_t size);
  Result<Progress> Write(const void* data, size_t size);
  // Sends close_notify, if that can be done without waiting.
  void Finish();

 private:
  friend Result<std::string> FetchAuthority(const Address&, const std::string&, Duration);

  TlsSession(ssl_ctx_st* context, int socket);
  Result<Progress> Conclude(int result, size_t bytes);

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> session_;
};

// Connects to `server`, and returns the certificate in its chain that has the pin `pin`.
// kFailedPrecondition if there is none. This does not authenticate the server, because anyone can
// present a CA's certificate. The caller must then make a connection that trusts only the result.
Result<std::string> FetchAuthority(const Address& server, const std::string& pin,
                                   Duration patience);

}  // namespace berth
