#include "scheduler/actions/preempt.h"

#include <algorithm>

#include "scheduler/actions/eviction_search.h"
#include "scheduler/actions/reservation_planner.h"
#include "scheduler/actions/reserve.h"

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
// A job evicts over so many times its own size only if it would otherwise wait longer than this.
constexpr double kLargeEviction = 2;
constexpr Duration kSoon = std::chrono::minutes(5);

// Whether the job has yet to be tried in another pool, where it may fit without preempting.
bool IsDueInOtherPool(const PoolShape& pool_shape) {
  return std::ranges::any_of(pool_shape.shape_state->in_pools, [&](const auto& other) {
    return other.get() != &pool_shape && other->pool->dirty && MayFit(*other, other->failure);
  });
}

}  // namespace

bool HasBorrowers(const Reservation& reservation) {
  return std::ranges::any_of(reservation.nodes, [](const NodeState* node) {
    return std::ranges::any_of(node->tenancies, &Tenancy::borrower);
  });
}

void PreemptAction::ExpireWaits() {
  pool_.changed |= absl::erase_if(pool_.deferred_preemptions, [&](const auto& entry) {
                     const bool is_over = entry.second.until <= pass_.now().wall;
                     if (!is_over) pass_.WakeAt(entry.second.until);
                     return is_over;
                   }) > 0;
  absl::erase_if(pool_.preemption_backoffs, [&](const auto& entry) {
    return entry.second.until <= pass_.now().steady && entry.second.changes != pool_.changes;
  });
}

bool PreemptAction::MayPreempt(const ShareNode& account, int32_t urgency, const Shape* shape) {
  if (pool_.victim_urgencies.empty()) return false;
  if (!pool_.gpu_borrowers.empty() && (shape == nullptr || shape->total.gpu_millis > 0))
    return true;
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
  Time safe_until = Time::max();
  std::optional<DeferredPreemption> deferral;
  if (FindVictims(pass_, job, with_victims, plan, {visits, safe_until})) {
    deferral = WhyNotYet(job, plan, visits);
    if (!deferral) return true;
  } else if (safe_until != Time::max() && CanEverStart(job.account, job.pool_shape())) {
    deferral = {safe_until, v1::REASON_MIN_RUN_TIME};
  }
  SetDeferral(job.key.id, deferral);
  wasted_visits_ += visits + (with_victims ? kVisitsPerSearch : 0);
  if (wasted_visits_ > kVisitsBeforeBackoff) {
    // After a deferral, the passing of time counts as a change.
    backoffs[job.key.id] = {pass_.now().steady + std::max(kMinBackoff, visits * kBackoffPerVisit),
                            deferral ? 0 : pool_.changes};
  }
  return false;
}

std::optional<DeferredPreemption> PreemptAction::WhyNotYet(const Candidate& job, const Plan& plan,
                                                           int64_t& visits) const {
  // Victims are not chosen by their domains, so a claim would end the gang's wait for nothing.
  if (job.shape().topology.insists)
    return DeferredPreemption{job.InsistsUntil(), v1::REASON_PREFERS_FEWER_DOMAINS};
  const std::optional<Time> soon = RoomSoon(job, plan, visits);
  if (!soon) return std::nullopt;
  return DeferredPreemption{*soon, v1::REASON_ROOM_EXPECTED};
}

std::optional<Time> PreemptAction::RoomSoon(const Candidate& job, const Plan& plan,
                                            int64_t& visits) const {
  const Time now = pass_.now().wall;
  const Time latest = job.head.waits_since + kSoon;
  Resources evicted;
  for (const Victim& victim : plan.victims) {
    // Grants lose no work, and borrowers must not put off the start that their reservation
    // promises.
    if (victim.tenancy.kind == Tenancy::Kind::kRun && !victim.tenancy.borrower)
      evicted.Add(victim.tenancy.gang != nullptr ? victim.tenancy.gang->total
                                                 : victim.tenancy.Size());
  }
  if (now >= latest || DominantShare(evicted, pool_.capacity) <=
                           kLargeEviction * DominantShare(SizeOf(plan.assignments), pool_.capacity))
    return std::nullopt;
  const auto room = PlanReservation(
      pass_, job, {now}, {}, [](const Reservation& /*other*/) { return false; }, visits);
  // If there is room already, the victims are for a quota.
  if (!room || room->start <= now || room->start > latest) return std::nullopt;
  return room->start;
}

void PreemptAction::SetDeferral(JobId job, std::optional<DeferredPreemption> deferral) {
  auto& deferrals = pool_.deferred_preemptions;
  if (!deferral) {
    pool_.changed |= deferrals.erase(job) > 0;
    return;
  }
  pool_.changed |= std::exchange(deferrals[job], *deferral) != *deferral;
  pass_.WakeAt(deferral->until);
}

bool PreemptAction::IsOverBudget() const { return wasted_visits_ > kVisitsPerPass; }

}  // namespace berth::scheduler
