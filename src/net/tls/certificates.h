// The certificates that a server presents, with their renewal and reloading.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "base/status.h"
#include "net/tls/authority.h"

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

}  // namespace berth
