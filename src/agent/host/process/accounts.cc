#include "agent/host/process/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/os/system.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace berth {
namespace {

constexpr Duration kAccountCacheLifetime = std::chrono::minutes(1);

std::string ShellOf(const passwd* entry) {
  const std::string_view shell = entry != nullptr ? entry->pw_shell : "";
  return shell.ends_with("sh") ? std::string(shell) : "/bin/sh";
}

void SendAccount(const std::string& owner, const HelperContext& keeper) {
  const Result<Account> account = LookUpAccount(owner);
  if (!account.ok()) {
    const bool is_missing = account.status().code() == Code::kNotFound;
    return keeper.Fail(is_missing ? v1::START_ERROR_ACCOUNT : v1::START_ERROR_NAME_SERVICE,
                       MessageOf(account.status()));
  }
  agent::HelperNews news;
  agent::HelperNews::Account& found = *news.mutable_account();
  found.set_name(ToValidUtf8(account->name));
  found.set_home(ToValidUtf8(account->home));
  found.set_shell(ToValidUtf8(account->shell));
  found.set_uid(account->uid);
  found.set_gid(account->gid);
  found.mutable_groups()->Add(account->groups.begin(), account->groups.end());
  keeper.SendStatus(news);
}

}  // namespace

// A helper has one thread, so the non-reentrant getpwnam and getpwuid are safe.
Result<Account> LookUpAccount(const std::string& owner) {
  if (geteuid() != 0)
    return Account{.name = UserName(), .home = HomeFolder(), .shell = ShellOf(getpwuid(geteuid()))};
  errno = 0;
  const passwd* entry = getpwnam(owner.c_str());
  if (entry == nullptr && (errno == 0 || errno == ENOENT || errno == ESRCH))
    return Error(Code::kNotFound, "there is no account {}", Quoted(owner));
  if (entry == nullptr)
    return Error(Code::kUnavailable, "cannot look up accounts ({})", ErrnoText(errno));
  Account account{owner, entry->pw_dir, entry->pw_uid != 0, entry->pw_uid, entry->pw_gid};
  account.shell = ShellOf(entry);
  int count = 0;
  while (getgrouplist(owner.c_str(), account.gid, account.groups.data(), &count) < 0) {
    account.groups.resize(count);
  }
  account.groups.resize(count);
  return account;
}

bool BecomeAccount(const Account& account) {
  // A forked child's copy of the keeper's memory holds other users' jobs, so the account must not
  // be able to trace the child or dump its core.
  return !account.is_other ||
         (setgroups(account.groups.size(), account.groups.data()) == 0 &&
          setgid(account.gid) == 0 && setuid(account.uid) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0);
}

const Result<Account>* AccountCache::Lookup::Poll() {
  if (helper_ == nullptr) return &answer_;
  const agent::HelperNews& news = helper_->LatestStatus();
  if (const auto& found = news.account(); news.has_account()) {
    answer_ = Account{found.name(), found.home(), found.uid() != 0,
                      found.uid(),  found.gid(),  {found.groups().begin(), found.groups().end()},
                      found.shell()};
  } else if (!news.failure().empty()) {
    const bool is_missing = news.start_error() == v1::START_ERROR_ACCOUNT;
    answer_ = Error(is_missing ? Code::kNotFound : Code::kUnavailable, "{}", news.failure());
  } else if (!helper_->is_alive()) {
    answer_ = Error(Code::kUnavailable, "the process that looks up accounts has died");
  } else {
    return nullptr;
  }
  helper_.reset();
  return &answer_;
}

std::shared_ptr<AccountCache::Lookup> AccountCache::Find(const std::string& owner) {
  // An agent that is not root runs every job under the same account.
  Entry& entry = entries_[geteuid() == 0 ? owner : ""];
  const SteadyTime now = SteadyNow();
  if (entry.lookup != nullptr && now < entry.forget_at &&
      (entry.lookup->helper_ != nullptr || entry.lookup->answer_.ok()))
    return entry.lookup;
  entry = {std::make_shared<Lookup>(), now + kAccountCacheLifetime};
  auto helper =
      helpers_.Start({.name = "berth-account", .work = std::bind_front(SendAccount, owner)});
  if (helper.ok()) {
    entry.lookup->helper_ = *std::move(helper);
  } else {
    entry.lookup->answer_ = Error(Code::kResourceExhausted, "{}", MessageOf(helper.status()));
  }
  return entry.lookup;
}

void AccountCache::Expire(SteadyTime now) {
  std::erase_if(entries_, [&](const auto& entry) {
    const auto& [lookup, forget_at] = entry.second;
    return now >= forget_at || (lookup.use_count() == 1 && lookup->helper_ != nullptr);
  });
}

}  // namespace berth
