#pragma once

#include <optional>
#include <vector>

#include "scheduler/preemption.h"
#include "scheduler/quotas.h"
#include "scheduler/turns.h"

namespace berth::scheduler {

// One look at a pool: each account in turn starts what it can, until none can start more. For an
// account's first job it tries free room, then preemption, and then has it wait for a reservation
// while the account's other jobs backfill.
//
// Between two calls of Next, nothing may change but that its plan is carried out.
class Pass {
 public:
  enum class Outcome {
    kPlan,
    kDone,
    kTired,  // It has searched long in vain, and other work should have a turn.
  };

  Pass(Cluster& cluster, TokenBucket& rate, Pool& pool, Now now);

  Outcome Next(Plan& plan);
  Pool& pool() const { return pool_; }

 private:
  // A blocked job that gets a reservation if another is about to take room that it could use.
  struct Overtaken {
    Share* account;
    Turn turn;
    Waiting waiting;
  };
  // The first job of a lane, and how it comes to be tried.
  struct Try {
    Share& account;
    Turn turn;
    Waiting waiting;
    bool in_turn = false;
    Reservation* own = nullptr;
  };

  void ReleaseKeptInVain(Share& share);
  void TakeInGrowth();
  bool ServeHolders(Plan& plan);
  bool ServeInTurn(Share& account, Plan& plan);
  bool Backfill(Share& account, Plan& plan);

  bool Start(const Try& work, Plan& plan);
  bool MakeOffer(const Try& work, Plan& plan);
  void Close(Prospect& prospect);
  bool MayPreempt(const Share& account, const Turn& turn, const Shape* shape);
  bool Preempt(const Try& work, Plan& plan);
  void Await(const Try& work, const Bar& bar);
  bool ReserveAhead(std::span<const Seat> seats);
  bool Reserve(const Overtaken& work);

  bool IsAwaitable(const Share& account, Prospect& prospect) const;
  bool IsOutranked(const Reservation& reservation) const;
  bool IsRateLimited(Share& account);
  bool HasVictims() const { return !pool_.victim_urgencies.empty(); }
  void NeedFairShares();
  void Address(const Try& work, bool is_claim, Plan& plan);

  Cluster& cluster_;
  TokenBucket& rate_;
  Pool& pool_;
  Now now_;
  uint64_t number_;

  std::vector<Share*> holders_;  // Accounts whose reservations have yet to be tried.
  std::optional<Turns> turns_;   // Made after that.
  bool served_ = false;          // The current account has a plan.
  std::vector<Overtaken> overtaken_;
  bool room_has_shrunk_ = true;  // Since prospects were last closed together.
  bool has_fair_shares_ = false;
  int64_t wasted_visits_ = 0;
};

}  // namespace berth::scheduler
