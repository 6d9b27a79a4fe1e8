// One-time codes for signing in to the web UI.
#pragma once

#include <deque>
#include <mutex>
#include <string>

#include "base/status.h"
#include "base/time.h"

namespace berth {

// A code signs an administrator in once, so that a link need not contain a token. Codes expire
// after an hour, only the latest 100 are kept, and they exist only in this process's memory.
// Thread-safe.
class SignInCodes {
 public:
  std::string Issue(const std::string& user);
  // Uses the code up, and returns the user that it was issued to.
  Result<std::string> Redeem(std::string_view code);
  // Drops the codes that were issued to this user.
  void Revoke(const std::string& user);

 private:
  struct Issued {
    std::string code;
    std::string user;
    Time expiry;
  };

  std::mutex mutex_;
  std::deque<Issued> issued_;
};

}  // namespace berth
