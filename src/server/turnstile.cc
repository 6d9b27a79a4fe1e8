#include "server/turnstile.h"

#include "base/system.h"

namespace berth {

class Turnstile::Pass final : public Ticket {
 public:
  // The conditions that a call must keep meeting. They are shared with the checker's thread, which
  // may still be testing them when the call ends.
  class Terms {
   public:
    explicit Terms(Recheck recheck) : recheck_(std::move(recheck)) {}

    void Add(std::function<Status(const Rights&)> condition) {
      const std::lock_guard lock(mutex_);
      conditions_.push_back(std::move(condition));
    }

    Status Check() {
      if (recheck_ == nullptr) return Ok();
      ASSIGN_OR_RETURN(const Rights rights, recheck_());
      const std::lock_guard lock(mutex_);
      for (const auto& condition : conditions_) RETURN_IF_ERROR(condition(rights));
      return Ok();
    }

   private:
    const Recheck recheck_;
    std::mutex mutex_;
    std::vector<std::function<Status(const Rights&)>> conditions_;
  };

  Pass(Turnstile& turnstile, Account* account, Recheck recheck)
      : turnstile_(turnstile),
        account_(account),
        terms_(std::make_shared<Terms>(std::move(recheck))) {}

  ~Pass() override {
    const std::lock_guard lock(turnstile_.mutex_);
    if (account_ != nullptr) --account_->open_calls;
    turnstile_.lasting_.erase(this);
  }

  void Require(std::function<Status(const Rights&)> condition) override {
    terms_->Add(std::move(condition));
  }

  Status Check() const override { return terms_->Check(); }

  void OnLapse(std::function<void(const Status&)> end) override {
    const std::lock_guard lock(turnstile_.mutex_);
    end_ = std::move(end);
    turnstile_.lasting_.insert(this);
  }

 private:
  friend class Turnstile;

  Turnstile& turnstile_;
  Account* account_;
  std::shared_ptr<Terms> terms_;
  std::function<void(const Status&)> end_;
};

void Turnstile::SetLimits(Limits limits) {
  const std::lock_guard lock(mutex_);
  limits_ = limits;
}

void Turnstile::Settle(Account& account, SteadyTime now) const {
  const auto rate = static_cast<double>(limits_.requests_per_second);
  const double earned = rate * Seconds(now - std::exchange(account.at, now));
  account.spent = std::clamp(account.spent - earned, 0.0, rate);
}

Result<std::shared_ptr<Ticket>> Turnstile::Admit(const std::string& user, Recheck recheck) {
  if (user.empty()) return std::make_shared<Pass>(*this, nullptr, std::move(recheck));
  const std::lock_guard lock(mutex_);
  Account& account = accounts_[user];
  Settle(account, SteadyNow());
  if (const int64_t rate = limits_.requests_per_second;
      rate > 0 && account.spent + 1 > static_cast<double>(rate)) {
    return Error(Code::kResourceExhausted,
                 "{} has made more than the limit of {} requests a second; try again", user, rate);
  }
  if (account.open_calls >= limits_.open_calls) {
    return Error(Code::kResourceExhausted, "{} has {} calls open, which is the limit", user,
                 account.open_calls);
  }
  ++account.spent;
  ++account.open_calls;
  return std::make_shared<Pass>(*this, &account, std::move(recheck));
}

Duration Turnstile::Check() {
  std::vector<std::pair<std::shared_ptr<Pass::Terms>, std::function<void(const Status&)>>> calls;
  {
    const std::lock_guard lock(mutex_);
    for (const Pass* pass : lasting_) calls.emplace_back(pass->terms_, pass->end_);
    for (auto& [user, account] : accounts_) Settle(account, SteadyNow());
    std::erase_if(accounts_, [](const auto& entry) {
      return entry.second.open_calls == 0 && entry.second.spent == 0;
    });
  }
  // `mutex_` must not be held here. Ending a call takes the call's lock, and a call takes `mutex_`
  // while it holds that lock.
  for (const auto& [terms, end] : calls) {
    if (const Status status = terms->Check(); !status.ok()) end(status);
  }
  return std::chrono::seconds(1);
}

}  // namespace berth
