#pragma once

#include <memory>
#include <mutex>

#include "base/files.h"
#include "net/address.h"
#include "net/authority.h"

struct ssl_st;
struct ssl_ctx_st;

namespace berth {

// What a server presents: the operator's certificate if there is one, and one of the cluster's
// authority to whoever asks for kServerName. Thread-safe.
class Certificates {
 public:
  struct Settings {
    std::string authority;
    std::vector<std::string> names;  // For the authority's certificate, if it is the only one.
    std::string certificate_file;
    std::string key_file;
    std::function<void(const Status&)> on_bad_files;  // Once for each fault.
  };
  struct Current {
    std::vector<KeyPair> pairs;
    std::shared_ptr<ssl_ctx_st> context;  // With the first of them.
  };

  static Result<std::shared_ptr<Certificates>> Load(Settings settings);

  // It reads the files again once a second, and keeps the last pair that was good.
  std::shared_ptr<const Current> current();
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

// TLS on a socket that does not block, and that must outlive it. The first read or write shakes
// hands.
class TlsSession {
 public:
  // Unless some bytes were moved, wait for the socket to be ready so, and call again.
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
  // Tells the peer that nothing follows, if that can be done at once.
  void Finish();

 private:
  friend Result<std::string> FetchAuthority(const Address&, const std::string&, Duration);

  TlsSession(ssl_ctx_st* context, int socket);
  Result<Progress> Conclude(int result, size_t bytes);

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> session_;
};

// The certificate with that pin, from among those that the server presents. kFailedPrecondition if
// it has none. That proves nothing about the server, which is for a connection that trusts the
// result.
Result<std::string> FetchAuthority(const Address& server, const std::string& pin,
                                   Duration patience);

}  // namespace berth
