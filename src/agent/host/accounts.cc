#include "agent/host/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/system.h"
#include "base/text.h"

namespace berth {
namespace {

constexpr Duration kAnswerLifetime = std::chrono::minutes(1);

std::string ShellOf(const passwd* entry) {
  const std::string_view shell = entry != nullptr ? entry->pw_shell : "";
  return shell.ends_with("sh") ? std::string(shell) : "/bin/sh";
}

void TellAccount(const std::string& owner, const HelperContext& keeper) {
  const Result<Account> account = LookUpAccount(owner);
  if (!account.ok()) {
    const bool is_missing = account.status().code() == Code::kNotFound;
    return keeper.Fail(is_missing ? v1::START_ERROR_ACCOUNT : v1::START_ERROR_NAME_SERVICE,
                       MessageOf(account.status()));
  }
  agent::HelperNews news;
  agent::HelperNews::Account& told = *news.mutable_account();
  told.set_name(ToValidUtf8(account->name));
  told.set_home(ToValidUtf8(account->home));
  told.set_shell(ToValidUtf8(account->shell));
  told.set_uid(account->uid);
  told.set_gid(account->gid);
  told.mutable_groups()->Add(account->groups.begin(), account->groups.end());
  keeper.Tell(news);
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

const Result<Account>* Accounts::Lookup::Answer() {
  if (helper_ == nullptr) return &answer_;
  const agent::HelperNews& news = helper_->Hear();
  if (const auto& told = news.account(); news.has_account()) {
    answer_ = Account{told.name(), told.home(), told.uid() != 0,
                      told.uid(),  told.gid(),  {told.groups().begin(), told.groups().end()},
                      told.shell()};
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

std::shared_ptr<Accounts::Lookup> Accounts::Find(const std::string& owner) {
  // An agent that is not root runs every job under the same account.
  Known& known = known_[geteuid() == 0 ? owner : ""];
  const SteadyTime now = SteadyNow();
  if (known.lookup != nullptr && now < known.forget_at &&
      (known.lookup->helper_ != nullptr || known.lookup->answer_.ok()))
    return known.lookup;
  known = {std::make_shared<Lookup>(), now + kAnswerLifetime};
  auto helper =
      helpers_.Start({.name = "berth-account", .work = std::bind_front(TellAccount, owner)});
  if (helper.ok()) {
    known.lookup->helper_ = *std::move(helper);
  } else {
    known.lookup->answer_ = Error(Code::kResourceExhausted, "{}", MessageOf(helper.status()));
  }
  return known.lookup;
}

void Accounts::Tidy(SteadyTime now) {
  std::erase_if(known_, [&](const auto& entry) {
    const auto& [lookup, forget_at] = entry.second;
    return now >= forget_at || (lookup.use_count() == 1 && lookup->helper_ != nullptr);
  });
}

}  // namespace berth
