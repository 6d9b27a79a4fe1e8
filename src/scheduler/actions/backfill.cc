#include "scheduler/actions/backfill.h"

#include <algorithm>

namespace berth::scheduler {
namespace {

// Looking up a lane by its shape costs about as much as this many steps along a JobOrder.
constexpr size_t kStepsPerLookup = 64;

// The tenant's lanes whose shapes may fit, in order.
std::vector<std::pair<JobOrderKey, LaneHead>> FindOpenLanes(const Pool& pool, const Tenant& tenant,
                                                            bool by_length) {
  std::vector<std::pair<JobOrderKey, LaneHead>> lanes;
  for (PoolShape* pool_shape : pool.fit_cache.open()) {
    const auto lane = pool_shape->shape_state->lanes.find(tenant.id);
    if (lane == pool_shape->shape_state->lanes.end() || lane->second->keys.empty()) continue;
    lanes.emplace_back(OrderKeyOf(*lane->second, by_length),
                       LaneHead{lane->second.get(), pool_shape});
  }
  std::ranges::sort(lanes, std::less(), &std::pair<JobOrderKey, LaneHead>::first);
  return lanes;
}

// When something last changed that could let a job of the account start, by Pool::clock.
uint64_t LastFreed(const ShareNode& account) {
  uint64_t time = account.pool->opened_at;
  for (const ShareNode* share = &account; share != nullptr; share = share->parent)
    time = std::max(time, share->quota_freed_at);
  return time;
}

}  // namespace

std::optional<Candidate> Backfill(ShareNode& account, AllocateAction& allocate, Plan& plan) {
  const Pool& pool = *account.pool;
  WaitingJobs& waiting = account.waiting;
  if (pool.fit_cache.open().empty()) return std::nullopt;
  if (std::exchange(waiting.backfill_at, pool.clock) < LastFreed(account))
    waiting.backfill_from = JobOrderKey::First();
  if (!(waiting.backfill_from < JobOrderKey::Last())) return std::nullopt;

  const bool by_length = !waiting.by_length.empty();
  const JobOrder& order = by_length ? waiting.by_length : waiting.by_age;
  const auto starts = [&](const JobOrderKey& key, const LaneHead& head) {
    waiting.backfill_from = key;
    return head.pool_shape->may_fit && allocate.Try({account, key, head}, plan);
  };
  // Each failure closes a shape. Once few are left open, looking up their lanes is quicker than
  // walking past all the others.
  auto next = order.lower_bound(waiting.backfill_from);
  for (; next != order.end() && pool.fit_cache.open().size() * kStepsPerLookup >= order.size();
       ++next) {
    if (starts(next->first, next->second)) return Candidate{account, next->first, next->second};
  }
  if (next != order.end()) {
    for (const auto& [key, head] : FindOpenLanes(pool, *next->second.lane->tenant, by_length)) {
      if (starts(key, head)) return Candidate{account, key, head};
    }
  }
  waiting.backfill_from = JobOrderKey::Last();
  return std::nullopt;
}

}  // namespace berth::scheduler
