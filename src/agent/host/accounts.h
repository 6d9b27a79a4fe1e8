#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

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

// Whose account a job runs under: for root, the one of its owner's name; for anyone else, their
// own. Answers are kept for a minute, because a directory service can be slow.
class Accounts {
 public:
  Result<Account> For(const std::string& owner);

 private:
  std::map<std::string, Account> known_;
  SteadyTime forget_at_;
};

}  // namespace berth
