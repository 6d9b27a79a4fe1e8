// The order in which the actions are tried.
#pragma once

#include <optional>
#include <vector>

#include "scheduler/actions/allocate.h"
#include "scheduler/actions/preempt.h"
#include "scheduler/actions/reserve.h"
#include "scheduler/fairshare/fair_order.h"

namespace berth::scheduler {

// One scheduling pass over a pool. The jobs that hold reservations are tried first. Then the
// accounts are served in fair order, one job at a time, until none can start more. For each, the
// pass tries to
//
//   1. allocate free resources to its head job,
//   2. preempt for that job,
//   3. note that job for a reservation, and backfill one of its other jobs.
//
// Between two calls of Next, the plan must be carried out, and nothing else may change.
class Pass {
 public:
  enum class Outcome {
    kPlan,
    kDone,
    kYield,  // Failed searches have taken long, and the core should run other commands.
  };

  // `rate` is the server's own rate limit.
  Pass(Cluster& cluster, TokenBucket& rate, Pool& pool, Now now);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;

  Outcome Next(Plan& plan);
  Pool& pool() const { return pool_; }

 private:
  void TakeInConfigChanges();
  void TakeInFreedNodes();

  bool ServeReservations(Plan& plan);
  bool ServeInOrder(ShareNode& account, Plan& plan);
  bool ServeByBackfill(ShareNode& account, Plan& plan);
  bool Allocate(const Candidate& job, Plan& plan);
  bool Preempt(const Candidate& job, Plan& plan);
  void CompletePlan(const Candidate& job, bool is_claim, Plan& plan);
  bool IsRateLimited(ShareNode& account);

  Pool& pool_;
  TokenBucket& rate_;
  PassContext context_;
  ReserveAction reserve_;
  AllocateAction allocate_;
  PreemptAction preempt_;
  std::vector<ShareNode*> holders_;  // The accounts whose reservations have yet to be tried.
  std::optional<FairOrder> order_;   // Made after all reservations have been tried.
  bool served_ = false;              // The last plan was for the current account.
};

}  // namespace berth::scheduler
