// The Unix accounts that jobs run under. An agent that is root runs each job under the account with
// its owner's name. Any other agent runs all jobs under its own account.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/host/process/helpers.h"
#include "base/status.h"
#include "base/time.h"

namespace berth {

struct Account {
  std::string name;
  std::string home;
  // Whether the account differs from this process's. The ids below matter only if it does.
  bool is_other = false;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string shell = "/bin/sh";
};

// Fails with kNotFound if there is no such account. Any other error comes from the name service.
// This can block for ever, so call it only in a helper process.
Result<Account> LookUpAccount(const std::string& owner);

// Switches this process to the account, irreversibly. On failure, returns false and leaves errno
// set.
[[nodiscard]] bool BecomeAccount(const Account& account);

// Looks accounts up in helper processes, so that the keeper never blocks, and caches each account
// for a minute. Errors are not cached.
class AccountCache {
 public:
  // One look-up, shared by all runs that wait for it. Expire cancels it once none does.
  class Lookup {
   public:
    // Null while the look-up is in progress. Errors are those of LookUpAccount, or
    // kResourceExhausted if no helper could be started.
    const Result<Account>* Poll();

   private:
    friend class AccountCache;

    std::unique_ptr<Helper> helper_;
    Result<Account> answer_;
  };

  explicit AccountCache(Helpers& helpers) : helpers_(helpers) {}

  std::shared_ptr<Lookup> Find(const std::string& owner);
  // Stops the look-ups that nobody waits for, and forgets old answers.
  void Expire(SteadyTime now);

 private:
  struct Entry {
    std::shared_ptr<Lookup> lookup;
    SteadyTime forget_at;
  };

  Helpers& helpers_;
  std::map<std::string, Entry> entries_;
};

}  // namespace berth
