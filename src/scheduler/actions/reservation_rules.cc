#include "scheduler/actions/reservation_rules.h"

#include <algorithm>

namespace berth::scheduler {
namespace {

// Idling for no longer than this is always worth it: the first if the start is predicted, and the
// second if it rests on the age of a run.
constexpr Duration kNegligibleIdling = std::chrono::minutes(10);
constexpr Duration kNegligibleGuess = std::chrono::seconds(10);
// A job that takes the whole pool waits so many times as long as its reservation then lasts.
constexpr double kWaitPerIdling = 16;
// A reservation that exists has already cost idling, and is given up less readily than it is made.
constexpr double kWaitPerIdlingToKeep = 8;
// See MarginFor.
constexpr int32_t kMarginOfGuess = 8;
constexpr int32_t kMarginWhenOverdue = 4;
// More doublings could overflow when the margin is multiplied by a prediction.
constexpr int64_t kMostMarginDoublings = 6;

// A job that leaves GPUs only reduced shares has to reserve those too, which is most of its node.
// That keeps jobs with GPUs out, so it is done only once the job's lane has had no turn for longer
// than one of its runs would explain.
bool MustWaitBeforeReserving(const PassContext& pass, const Candidate& job) {
  const Time now = pass.now().wall;
  if (job.own != nullptr || job.Terms(now).beside_gpus != GpuRule::kReducedShares) return false;
  const Lane& lane = *job.head.lane;
  const Duration run_time = ExpectedRunTime(job.shape().time_limit, lane.prediction.run_time).first;
  return now - std::max(job.head.waits_since, lane.last_start) <
         run_time + pass.cluster().policy().patience;
}

bool IsWorthReserving(const PassContext& pass, const Candidate& job, const ReservationPlan& plan) {
  const Duration idling = plan.start - pass.now().wall;
  const Duration negligible = plan.basis == Basis::kAge ? kNegligibleGuess : kNegligibleIdling;
  if (plan.basis == Basis::kLimit || idling <= negligible || pass.IsOverdue(job.head)) return true;
  // A reservation stays while its start does not slip, and is not traded for a mere guess.
  if (job.own != nullptr && plan.start <= job.own->start &&
      (plan.basis != Basis::kAge || job.own->start_basis == Basis::kAge))
    return true;
  // A run that has only its age to go by may never end. Its size is then no excuse, and a job that
  // was submitted after that run began never gets so far.
  const double share =
      plan.basis == Basis::kAge ? 1 : DominantShare(job.pool_shape().pending, pass.pool().capacity);
  const double factor = job.own != nullptr ? kWaitPerIdlingToKeep : kWaitPerIdling;
  return Seconds(pass.now().wall - job.head.waits_since) >= factor * share * Seconds(idling);
}

}  // namespace

std::optional<ReservationPlan> FindWorthwhilePlan(const PassContext& pass, const Candidate& job,
                                                  std::span<NodeState* const> hints,
                                                  MayDisplace may_displace, int64_t& visits) {
  if (MustWaitBeforeReserving(pass, job)) return std::nullopt;
  Foresight foresight{.now = pass.now().wall, .oldest = pass.cluster().policy().patience};
  while (true) {
    std::optional<ReservationPlan> plan =
        PlanReservation(pass, job, foresight, hints, may_displace, visits);
    if (!plan || IsWorthReserving(pass, job, *plan)) return plan;
    // A later start may be worth it, because it is surer. Each turn rules out one more basis.
    if (plan->basis == Basis::kAge) {
      foresight.oldest = Duration::min();
    } else {
      foresight.only_limits = true;
    }
  }
}

int32_t MarginFor(const PassContext& pass, const Candidate& job, const ReservationPlan& plan) {
  // In a long backlog of equal jobs that do get their turns, predictions have put off nothing.
  const Time since = std::max(job.head.waits_since, job.head.lane->last_start);
  const int64_t patiences = (pass.now().wall - since) / pass.cluster().policy().patience;
  if (patiences <= 0) return plan.basis == Basis::kAge ? kMarginOfGuess : 1;
  return kMarginWhenOverdue << std::min(patiences - 1, kMostMarginDoublings);
}

}  // namespace berth::scheduler
