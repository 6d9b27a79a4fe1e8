#include "scheduler/actions/reserve.h"

#include <algorithm>

#include "scheduler/actions/reservation_planner.h"
#include "scheduler/fairshare/share_quotas.h"

namespace berth::scheduler {
namespace {

// Each reservation leaves some resources idle, and is planned again whenever a run ends.
constexpr size_t kReservationsPerPool = 8;

// Whether a member of the shape could ever run on the machine of one of the assignments.
bool CouldUse(const PoolShape& pool_shape, std::span<const Assignment> assignments) {
  const auto could_use = [&](const NodeState* node) {
    return std::ranges::any_of(pool_shape.parts, [&](const PoolShape::Part& part) {
      return IsCandidate(*node, pool_shape, part) &&
             FitOn(*node, pool_shape, part, Horizon::WhenEmpty());
    });
  };
  return std::ranges::any_of(assignments, [&](const Assignment& assignment) {
    return std::ranges::any_of(assignment.node->Siblings(), could_use);
  });
}

// Whether other reservations have left too few nodes for the account's head job, and none of them
// has ended since.
bool IsCrowdedOut(const ShareNode& account) {
  return account.blocked.crowded_out_at >
         std::max(account.blocked.since, account.pool->released_at);
}

// Whether the account now has a job of a higher class or priority that could use the reservation.
bool IsOutranked(const Reservation& reservation) {
  const ShareNode& account = *reservation.account;
  int lanes = 0;
  for (const auto& [key, head] : account.waiting.by_age) {
    if (++lanes > kLanesTriedInOrder || !key.Outranks(reservation.key)) break;
    if (CanEverStart(account, *head.pool_shape)) return true;
  }
  return false;
}

}  // namespace

bool CanEverStart(const ShareNode& account, PoolShape& pool_shape) {
  const Shape& shape = *pool_shape.shape;
  if (shape.takes_offers) return false;
  const uint64_t version = pool_shape.pool->config_version;
  if (std::exchange(pool_shape.fits_when_empty_version, version) != version) {
    DomainCounter counter(shape);
    pool_shape.fits_when_empty =
        std::ranges::any_of(pool_shape.parts, [&](const PoolShape::Part& part) {
          return std::ranges::any_of(part.admitted->nodes, [&](const NodeState* node) {
            return IsCandidate(*node, pool_shape, part) && counter.AddWhenEmpty(*node->description);
          });
        });
  }
  return pool_shape.fits_when_empty &&
         !FindQuotaViolation(account, {shape, pool_shape.most, Horizon::Kind::kWhenEmpty});
}

void ReserveAction::NoteBlocked(const Candidate& job) {
  ShareNode& account = job.account;
  BlockedJob& blocked = account.blocked;
  const bool is_new = std::exchange(blocked.job, job.key.id) != job.key.id;
  if (is_new) blocked.since = pool_.Tick();
  if (const auto violation = CheckQuotas(account, job.shape(), job.pool_shape().least, job.is_head))
    return ReserveQuota(account, violation, job.key.id, job.pool_shape());
  if (blocked.quota_job != job.key.id) ReleaseQuotaReservation(account);
  if (blocked.reservation == nullptr && pool_.reservations.size() < kReservationsPerPool &&
      (std::exchange(blocked.listed_in, pass_.number()) != pass_.number() || is_new)) {
    blocked_.push_back({&account, job.key, job.head});
  }
}

bool ReserveAction::ReserveAheadOf(std::span<const Assignment> assignments) {
  const auto overtaken = std::ranges::partition(
      blocked_, [&](const Blocked& job) { return !CouldUse(*job.head.pool_shape, assignments); });
  std::ranges::sort(overtaken, {}, [](const Blocked& job) { return job.account->blocked.since; });
  bool any = false;
  for (const Blocked& job : overtaken) {
    any = Reserve(job) || any;
    // This job needs nodes that others have reserved. It would never get them if the jobs after it
    // went on making reservations of their own.
    if (IsCrowdedOut(*job.account) && !pool_.reservations.empty()) break;
  }
  blocked_.erase(overtaken.begin(), overtaken.end());
  return any;
}

bool ReserveAction::Reserve(const Blocked& job) {
  ShareNode& account = *job.account;
  auto& all = pool_.reservations;
  const bool has_started = account.blocked.job != job.key.id;  // By backfill, later in this pass.
  if (all.size() >= kReservationsPerPool || has_started || account.blocked.reservation != nullptr ||
      IsCrowdedOut(account))
    return false;

  // All accounts that are at or above their fair share get one reservation between them.
  pass_.NeedFairShares();
  const bool within_share = IsAboveProtectedShare(account.fair, account.DominantShare(), 1);
  const auto is_beyond_share = [](const auto& other) { return !other->within_share; };
  if (!within_share && std::ranges::any_of(all, is_beyond_share)) return false;

  const Time now = pass_.now().wall;
  auto reservation = std::make_unique<Reservation>(
      Reservation{{job.key.id, job.key.urgency}, &account, job.key, job.head, now, within_share});
  if (!PlanReservation(pass_.cluster(), *reservation, {}, now)) {
    account.blocked.crowded_out_at = pool_.Tick();
    return false;
  }
  account.blocked.reservation = all.emplace_back(std::move(reservation)).get();
  return true;
}

void ReserveAction::Replan(std::span<NodeState* const> freed) {
  // Copied, because planning frees nodes too.
  const std::vector<NodeState*> nodes(freed.begin(), freed.end());
  for (size_t at = pool_.reservations.size(); at-- > 0;) {
    Reservation& reservation = *pool_.reservations[at];
    if (!PlanReservation(pass_.cluster(), reservation, nodes, pass_.now().wall))
      pass_.cluster().Release(reservation);
  }
}

bool ReserveAction::ReleaseIfStale(Reservation& reservation) {
  const ShareNode& account = *reservation.account;
  const bool is_stale = account.IsCordoned() ||
                        !CanEverStart(account, *reservation.head.pool_shape) ||
                        IsOutranked(reservation);
  if (is_stale) pass_.cluster().Release(reservation);
  return is_stale;
}

void ReserveAction::ReleaseStaleQuotas(ShareNode& share) {
  for (const auto& child : share.children) ReleaseStaleQuotas(*child);
  if (share.blocked.quota_job == JobId()) return;
  const JobOrder& waiting = share.waiting.by_age;
  const auto entry = std::ranges::find(waiting, share.blocked.quota_job,
                                       [](const auto& one) { return one.first.id; });
  if (share.IsCordoned() || entry == waiting.end() ||
      !CanEverStart(share, *entry->second.pool_shape))
    ReleaseQuotaReservation(share);
}

}  // namespace berth::scheduler
