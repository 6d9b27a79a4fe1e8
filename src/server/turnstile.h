#pragma once

#include <map>
#include <mutex>
#include <set>

#include "base/background.h"
#include "net/caller.h"

namespace berth {

// Counts each user's calls, and ends the lasting ones that have lapsed. It must outlive its
// tickets. Thread-safe.
class Turnstile {
 public:
  struct Limits {
    int64_t requests_per_second = 2000;  // A second's worth may come at once. 0 means no limit.
    int64_t open_calls = 2000;
  };

  void SetLimits(Limits limits);

  // Gives the caller's rights as they are now, or why they would no longer be admitted.
  using Recheck = std::function<Result<Rights>()>;

  // kResourceExhausted if `user` is at a limit; an empty one has none. Without `recheck`, the
  // ticket never lapses.
  Result<std::shared_ptr<Ticket>> Admit(const std::string& user, Recheck recheck);
  // Otherwise that is done once a second.
  void CheckSoon() { checker_.Wake(); }

 private:
  class Pass;
  struct Account {
    double spent = 0;  // Requests, less those that the time since has earned.
    SteadyTime at;
    int64_t open_calls = 0;
  };

  Duration Check();
  void Settle(Account& account, SteadyTime now) const;

  std::mutex mutex_;
  Limits limits_;
  std::map<std::string, Account> accounts_;
  std::set<Pass*> lasting_;
  Background checker_{"berth-turnstile", [this] { return Check(); }};
};

}  // namespace berth
