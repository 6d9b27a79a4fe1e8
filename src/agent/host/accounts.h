// Whose account a job runs under: for root, the one of its owner's name; for anyone else, their
// own.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/host/helpers.h"
#include "base/status.h"
#include "base/time.h"

namespace berth {

struct Account {
  std::string name;
  std::string home;
  bool is_other = false;  // Than this process's own; only then do the ids matter.
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string shell = "/bin/sh";
};

// kNotFound if there is none. Any other error is the name service's. It may block for ever, so it
// is only for helpers.
Result<Account> LookUpAccount(const std::string& owner);

// Gives this process the account for good. Leaves errno set when it returns false.
[[nodiscard]] bool BecomeAccount(const Account& account);

// The keeper's look-ups, which never block. An answer is used again for a minute.
class Accounts {
 public:
  // One look-up, shared by all who wait for it. It is given up with the last of them.
  class Lookup {
   public:
    // Null while it is under way. Errors are as from LookUpAccount, or kResourceExhausted if no
    // helper could be started.
    const Result<Account>* Answer();

   private:
    friend class Accounts;

    std::unique_ptr<Helper> helper_;
    Result<Account> answer_;
  };

  explicit Accounts(Helpers& helpers) : helpers_(helpers) {}

  std::shared_ptr<Lookup> Find(const std::string& owner);
  // Stops the look-ups that nobody waits for, and forgets old answers.
  void Tidy(SteadyTime now);

 private:
  struct Known {
    std::shared_ptr<Lookup> lookup;
    SteadyTime forget_at;
  };

  Helpers& helpers_;
  std::map<std::string, Known> known_;
};

}  // namespace berth
