#pragma once

#include <deque>
#include <mutex>
#include <string>

#include "base/status.h"
#include "base/time.h"

namespace berth {

// Codes that stand for an administrator once, so that a link need not hold a token. They are only
// in this process's memory. Thread-safe.
class SignInCodes {
 public:
  std::string Issue(const std::string& user);
  // Returns the user.
  Result<std::string> Redeem(std::string_view code);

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
