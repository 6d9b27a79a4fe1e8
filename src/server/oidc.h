#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/background.h"
#include "net/http_client.h"

namespace berth {

class KeySet;

struct OidcSettings {
  // Refuses a URL whose keys could be changed on their way.
  static Status CheckUrl(std::string_view url);

  std::string issuer;  // Empty for none.
  std::string audience;
  std::string user_claim = "sub";
  std::string groups_claim = "groups";
  std::string authority_file;  // Default: the system's authorities.
};

// Checks the bearer tokens of one OpenID Connect issuer, whose keys it fetches in the background.
// Thread-safe.
class Oidc {
 public:
  struct Identity {
    std::string user;
    std::vector<std::string> groups;
    std::vector<std::string> subjects;  // Its scopes and claims, as Grants has them.
    double end_seconds = 0;             // When calls that were admitted with it end, from 1970.
  };

  static Result<std::unique_ptr<Oidc>> Start(const OidcSettings& settings);
  ~Oidc();

  // Never blocks. If no known key has signed it, kUndecided until the keys have been fetched after
  // `arrival`. kUnavailable while there are none, and otherwise kUnauthenticated with the cause.
  Result<Identity> Verify(std::string_view token, SteadyTime arrival);

 private:
  Oidc(OidcSettings settings, std::string authority, std::unique_ptr<HttpClient> client);
  Duration Refresh();
  Result<KeySet> FetchKeys();
  Result<std::string> Get(const std::string& url);

  const OidcSettings settings_;
  const std::string authority_;
  std::unique_ptr<HttpClient> client_;
  std::atomic<bool> stopping_ = false;
  std::optional<SteadyTime> fetched_at_;

  std::mutex mutex_;
  std::shared_ptr<const KeySet> keys_;
  SteadyTime asked_at_;  // When the last fetch that has ended began.
  Status fault_;
  Background refresher_{"berth-oidc", [this] { return Refresh(); }};
};

}  // namespace berth
