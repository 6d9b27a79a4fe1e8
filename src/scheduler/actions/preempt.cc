#include "scheduler/actions/preempt.h"

#include <algorithm>

#include "scheduler/actions/eviction_search.h"

namespace berth::scheduler {
namespace {

// Once failed searches have looked at this many nodes in a pass, each job whose search fails backs
// off: for a second, or for a millisecond for each node if that is longer.
constexpr int64_t kVisitsBeforeBackoff = 128;
constexpr Duration kMinBackoff = std::chrono::seconds(1);
constexpr Duration kBackoffPerVisit = std::chrono::milliseconds(1);
constexpr int64_t kVisitsPerPass = 20'000;
// What listing the possible victims costs, counted in nodes.
constexpr int64_t kVisitsPerSearch = 4;

// Whether the job has yet to be tried in another pool, where it may fit without preempting.
bool IsDueInOtherPool(const PoolShape& pool_shape) {
  return !pool_shape.may_fit &&
         std::ranges::any_of(pool_shape.shape_state->in_pools, [](const auto& other) {
           return other->may_fit && other->pool->dirty;
         });
}

}  // namespace

bool HasBorrowers(const Reservation& reservation) {
  return std::ranges::any_of(reservation.nodes, [](const NodeState* node) {
    return std::ranges::any_of(node->tenancies, &Tenancy::borrower);
  });
}

void PreemptAction::ExpireBackoffs() {
  absl::erase_if(pool_.preemption_backoffs, [&](const auto& entry) {
    return entry.second.until <= pass_.now().steady && entry.second.changes != pool_.changes;
  });
}

bool PreemptAction::MayPreempt(const ShareNode& account, int32_t urgency, const Shape* shape) {
  if (pool_.victim_urgencies.empty()) return false;
  pass_.NeedFairShares();
  return MayHaveVictims(account, urgency, shape);
}

bool PreemptAction::Try(const Candidate& job, Plan& plan) {
  if (job.shape().takes_offers) return false;
  const bool with_victims = (job.own != nullptr && HasBorrowers(*job.own)) ||
                            MayPreempt(job.account, job.key.urgency, &job.shape());
  // Without victims of its own, a head job may still claim what others' victims free.
  if (!with_victims && (pool_.evicted == 0 || !job.is_head)) return false;
  if (IsDueInOtherPool(job.pool_shape())) {
    pool_.revisit = true;
    return false;
  }
  auto& backoffs = pool_.preemption_backoffs;
  if (const auto backoff = backoffs.find(job.key.id); backoff != backoffs.end()) {
    if (backoff->second.changes != pool_.changes) pool_.WakeAt(backoff->second.until);
    return false;
  }

  pass_.NeedFairShares();
  int64_t visits = 0;
  const Preemptor preemptor{job.account, job.pool_shape(), job.own, job.is_head, with_victims};
  if (FindVictims(pass_.cluster(), preemptor, pass_.now().wall, plan, visits)) return true;
  wasted_visits_ += visits + (with_victims ? kVisitsPerSearch : 0);
  if (wasted_visits_ > kVisitsBeforeBackoff) {
    backoffs[job.key.id] = {pass_.now().steady + std::max(kMinBackoff, visits * kBackoffPerVisit),
                            pool_.changes};
  }
  return false;
}

bool PreemptAction::IsOverBudget() const { return wasted_visits_ > kVisitsPerPass; }

}  // namespace berth::scheduler
