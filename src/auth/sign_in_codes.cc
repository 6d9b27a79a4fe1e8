#include "auth/sign_in_codes.h"

#include "base/digest.h"
#include "base/os/system.h"

namespace berth {
namespace {

constexpr Duration kCodeLifetime = std::chrono::hours(1);
constexpr size_t kMaxCodes = 100;

}  // namespace

std::string SignInCodes::Issue(const std::string& user) {
  const std::lock_guard lock(mutex_);
  if (issued_.size() == kMaxCodes) issued_.pop_front();
  return issued_.emplace_back(Issued{RandomHex(16), user, WallNow() + kCodeLifetime}).code;
}

Result<std::string> SignInCodes::Redeem(std::string_view code) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(issued_, [&](const Issued& one) {
    return SecretsEqual(one.code, code) && WallNow() < one.expiry;
  });
  if (found == issued_.end()) {
    return Error(Code::kUnauthenticated,
                 "the link has been used, or has expired; 'berth ui' prints a new one");
  }
  std::string user = std::move(found->user);
  issued_.erase(found);
  return user;
}

void SignInCodes::Revoke(const std::string& user) {
  const std::lock_guard lock(mutex_);
  std::erase_if(issued_, [&](const Issued& one) { return one.user == user; });
}

}  // namespace berth
