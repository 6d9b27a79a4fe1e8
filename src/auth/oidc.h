// Authentication with the bearer tokens of an OpenID Connect issuer.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/os/periodic_task.h"
#include "net/http/http_client.h"

namespace berth {

class KeySet;

struct OidcSettings {
  // Accepts only HTTPS, or HTTP on loopback, so that nobody can replace the keys in transit.
  static Status CheckUrl(std::string_view url);

  std::string issuer;  // Empty if OIDC is off.
  std::string audience;
  std::string user_claim = "sub";
  std::string groups_claim = "groups";
  std::vector<std::string> reserved_user_prefixes;  // See Policy.
  std::string authority_file;  // The CA of the issuer's certificate. Default: the system's.
};

// Verifies the tokens of one issuer, and fetches the issuer's keys in the background. Thread-safe.
class OidcVerifier {
 public:
  struct Identity {
    std::string user;
    std::vector<std::string> groups;
    std::vector<std::string> subjects;  // Its scopes and claims, as GrantedRights names them.
    double end_seconds = 0;             // When open calls with this token are ended, in Unix time.
  };

  static Result<std::unique_ptr<OidcVerifier>> Start(const OidcSettings& settings);
  ~OidcVerifier();

  // Checks a token's signature and claims. Never blocks.
  //
  // kAuthPending: no known key has signed the token, and the keys are being fetched again. Call
  // again with the same `arrival`; this lasts for at most 10 seconds.
  //
  // kUnavailable: the issuer's keys have never been fetched.
  //
  // kUnauthenticated: the token is refused, and the message says why.
  Result<Identity> Verify(std::string_view token, SteadyTime arrival);

 private:
  OidcVerifier(OidcSettings settings, std::string authority, std::unique_ptr<HttpClient> client);
  Duration Refresh();
  Result<KeySet> FetchKeys();
  Result<std::string> Get(const std::string& url);

  const OidcSettings settings_;
  const std::string authority_;
  std::unique_ptr<HttpClient> client_;
  std::atomic<bool> stopping_ = false;
  // When the last fetch ended. Only the refresher's thread uses this.
  std::optional<SteadyTime> fetch_ended_at_;

  std::mutex mutex_;
  std::shared_ptr<const KeySet> keys_;
  SteadyTime fetch_began_at_;  // When the last completed fetch began.
  Status fault_;
  PeriodicTask refresher_{"berth-oidc", [this] { return Refresh(); }};
};

}  // namespace berth
