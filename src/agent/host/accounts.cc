#include "agent/host/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "base/system.h"
#include "base/text.h"

namespace berth {
namespace {

std::string ShellOf(const passwd* entry) {
  const std::string_view shell = entry != nullptr ? entry->pw_shell : "";
  return shell.ends_with("sh") ? std::string(shell) : "/bin/sh";
}

// Only the keeper's main thread calls it, so the simple lookups are safe.
Result<Account> LookUp(const std::string& owner) {
  if (geteuid() != 0)
    return Account{.name = UserName(), .home = HomeFolder(), .shell = ShellOf(getpwuid(geteuid()))};
  const passwd* entry = getpwnam(owner.c_str());
  if (entry == nullptr) return Error(Code::kNotFound, "there is no account {}", Quoted(owner));
  Account account{owner, entry->pw_dir, entry->pw_uid != 0, entry->pw_uid, entry->pw_gid};
  account.shell = ShellOf(entry);
  int count = 0;
  while (getgrouplist(owner.c_str(), account.gid, account.groups.data(), &count) < 0) {
    account.groups.resize(count);
  }
  account.groups.resize(count);
  return account;
}

}  // namespace

Result<Account> Accounts::For(const std::string& owner) {
  if (const SteadyTime now = SteadyNow(); now >= forget_at_) {
    known_.clear();
    forget_at_ = now + std::chrono::minutes(1);
  }
  if (const auto found = known_.find(owner); found != known_.end()) return found->second;
  ASSIGN_OR_RETURN(Account account, LookUp(owner));
  return known_[owner] = std::move(account);
}

}  // namespace berth
