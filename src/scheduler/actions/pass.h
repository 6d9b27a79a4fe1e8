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
//   1. allocate free resources to its head job, unless another job has an earlier deadline,
//   2. preempt for the head job,
//   3. note that job for a reservation, and backfill one of the account's other jobs.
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
  // The highest urgency of a waiting job that may have fitted when the pass began.
  int32_t most_urgent() const { return most_urgent_; }

 private:
  enum class Served : uint8_t {
    kYes,
    kNo,
    kLater,  // The head job fits, but it is not its turn, or that of a job behind it.
  };

  enum class Turn : uint8_t {
    kPlan,
    kAgain,  // The account has been given another place in the order.
    kOver,
  };

  void TakeInConfigChanges();
  void TakeInFreedNodes();

  bool ServeReservations(Plan& plan);
  Turn Serve(ShareNode& account, Plan& plan);
  Served ServeInOrder(ShareNode& account, Plan& plan);
  bool GoesFirst(const Candidate& job) const;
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
  int32_t most_urgent_ = 0;
  std::vector<std::pair<ShareNode*, JobId>> holders_;  // Whose reservations have yet to be tried.
  std::optional<FairOrder> order_;  // Made after all reservations have been tried.
  bool served_ = false;             // The last plan was for the current account.
  // See FairOrder::EndOfTurn, and the first job after that which ServeInOrder would have tried.
  JobOrderKey end_of_turn_;
  JobOrderKey left_untried_;
};

}  // namespace berth::scheduler
