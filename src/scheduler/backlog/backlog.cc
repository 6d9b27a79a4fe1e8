#include "scheduler/backlog/backlog.h"

#include <algorithm>

#include "scheduler/fairshare/share_quotas.h"

namespace berth::scheduler {
namespace {

// A bound on the default memory of one part of a gang, which keeps sums from overflowing.
constexpr int64_t kMostExtraMemory = int64_t{1} << 55;

ShareNode& AccountOf(const Lane& lane, const PoolShape& pool_shape) {
  return Tenants::AccountOf(*lane.tenant, *pool_shape.pool);
}

// Puts the lane's first job among its account's waiting jobs. The order by time limit is built only
// once a job with a limit waits.
void List(Lane& lane, PoolShape& pool_shape) {
  ShareNode& account = AccountOf(lane, pool_shape);
  const bool timed = lane.shape_state->shape.time_limit > Duration();
  if (timed && account.waiting.by_length.empty()) {
    for (const auto& [key, other] : account.waiting.by_age) {
      account.waiting.by_length.emplace(OrderKeyOf(*other.lane, /*by_length=*/true), other);
    }
    account.waiting.backfill_from = JobOrderKey::First();
  }
  const bool by_length = timed || !account.waiting.by_length.empty();
  const JobOrderKey key = OrderKeyOf(lane, by_length);
  account.waiting.by_age.emplace(OrderKeyOf(lane, /*by_length=*/false),
                                 LaneHead{&lane, &pool_shape});
  if (by_length) account.waiting.by_length.emplace(key, LaneHead{&lane, &pool_shape});
  account.waiting.backfill_from = std::min(account.waiting.backfill_from, key);
}

void Unlist(const Lane& lane, const PoolShape& pool_shape) {
  ShareNode& account = AccountOf(lane, pool_shape);
  account.waiting.by_age.erase(OrderKeyOf(lane, /*by_length=*/false));
  if (!account.waiting.by_length.empty())
    account.waiting.by_length.erase(OrderKeyOf(lane, /*by_length=*/true));
}

struct MemoryRange {
  int64_t least = INT64_MAX;
  int64_t most = 0;
};

// The least and the most memory that a member would get on these nodes. Nothing if none of them
// could hold it.
std::optional<MemoryRange> MemoryOn(const Requirements& needs, const NodeFilter::Nodes& nodes) {
  MemoryRange range;
  for (const auto& [size, count] : nodes.sizes) {
    if (needs.Shortage(size, Resources())) continue;
    range = {std::min(range.least, needs.MemoryOn(size)),
             std::max(range.most, needs.MemoryOn(size))};
    if (needs.resources.memory_bytes > 0) break;
  }
  return range.least <= range.most ? std::optional(range) : std::nullopt;
}

// Null if the pool lacks the floating resources, or has no node that could hold some member.
std::unique_ptr<PoolShape> MakePoolShape(Pool& pool, ShapeState& shape_state) {
  if (!shape_state.shape.floating.FitsIn(pool.floating)) return nullptr;
  auto pool_shape = std::make_unique<PoolShape>();
  pool_shape->shape = &shape_state.shape;
  pool_shape->least = pool_shape->most = shape_state.shape.total;
  pool_shape->shape_state = &shape_state;
  pool_shape->pool = &pool;
  for (size_t at = 0; at < shape_state.filters.size(); ++at) {
    const auto& [needs, count] = shape_state.shape.parts[at];
    NodeFilter& filter = *shape_state.filters[at];
    const auto nodes = filter.pools().find(pool.name);
    if (nodes == filter.pools().end()) return nullptr;
    // A node can be offered even if all of it is set aside for queues, so its size is not checked.
    const auto memory = shape_state.shape.takes_offers ? MemoryRange{needs->resources.memory_bytes,
                                                                     needs->resources.memory_bytes}
                                                       : MemoryOn(*needs, nodes->second);
    if (!memory) return nullptr;
    // Capped, because a gang may name far more members than such nodes could hold.
    const auto extra = [named = needs->resources.memory_bytes, members = count](int64_t each) {
      return std::min(each - named, kMostExtraMemory / members) * members;
    };
    pool_shape->least.memory_bytes += extra(memory->least);
    pool_shape->most.memory_bytes += extra(memory->most);
    pool_shape->parts.push_back({needs.get(), count, &filter, &nodes->second, memory->least});
  }
  return pool_shape;
}

uint64_t VersionOf(const ShapeState& shape_state) {
  uint64_t version = 0;
  for (const auto& filter : shape_state.filters) version += filter->version();
  return version;
}

}  // namespace

JobOrderKey OrderKeyOf(const Lane& lane, bool by_length) {
  const Shape& shape = lane.shape_state->shape;
  const LaneKey& first = *lane.keys.begin();
  const Duration length = shape.time_limit > Duration() ? shape.time_limit : Duration::max();
  return {shape.lead().urgency, first.priority, by_length ? length : Duration(), first.id()};
}

Lane& Backlog::LaneFor(const Template& shared) {
  const auto found = shapes_.find(shared.needs->key);
  if (found == shapes_.end()) return LaneFor(shared, Shape::Of(shared.needs), shared.needs->key);
  return LaneFor(shared, found->second->shape, found->first);
}

Lane& Backlog::LaneFor(const Template& shared, const Shape& shape, const std::string& key,
                       std::unique_ptr<NodePreferences> preferences) {
  std::unique_ptr<ShapeState>& shape_state = shapes_[key];
  if (shape_state == nullptr) {
    shape_state = std::make_unique<ShapeState>();
    shape_state->shape = shape;
    shape_state->preferences = std::move(preferences);
    shape_state->key = key;
    for (const Shape::Part& part : shape.parts) {
      shape_state->filters.push_back(cluster_.filters().For(part.needs));
    }
    FindPools(*shape_state);
  }
  Tenant& tenant = cluster_.tenants().TenantOf(shared);
  std::unique_ptr<Lane>& lane = shape_state->lanes[tenant.id];
  if (lane == nullptr)
    lane = std::make_unique<Lane>(Lane{.shape_state = shape_state.get(), .tenant = &tenant});
  return *lane;
}

void Backlog::Add(Lane& lane, LaneKey lane_key, int64_t count) {
  const bool is_first = lane.keys.empty() || lane_key < *lane.keys.begin();
  if (is_first && !lane.keys.empty()) {
    for (const auto& pool_shape : lane.shape_state->in_pools) Unlist(lane, *pool_shape);
  }
  lane.keys.insert(lane.keys.end(), lane_key);
  lane.count += count;
  for (const auto& pool_shape : lane.shape_state->in_pools) {
    if (is_first) List(lane, *pool_shape);
    AddPending(AccountOf(lane, *pool_shape), lane.shape_state->shape, count);
    pool_shape->pool->MarkDirty();
  }
}

void Backlog::Remove(Lane& lane, LaneKey lane_key, int64_t count) {
  lane.count -= count;
  const bool leaves = lane.shape_state->preferences == nullptr || lane.count == 0;
  const bool was_first = leaves && lane.keys.begin()->id() == lane_key.id();
  for (const auto& pool_shape : lane.shape_state->in_pools) {
    ShareNode& account = AccountOf(lane, *pool_shape);
    if (was_first) Unlist(lane, *pool_shape);
    ReleaseReservations(account, lane_key.id());
    AddPending(account, lane.shape_state->shape, -count);
    pool_shape->pool->MarkDirty();
  }
  if (leaves) lane.keys.erase(lane_key);
  if (was_first && !lane.keys.empty()) {
    for (const auto& pool_shape : lane.shape_state->in_pools) List(lane, *pool_shape);
  }
  NoteIfUnused(lane);
}

void Backlog::ReleaseReservations(ShareNode& account, JobId id) {
  if (account.blocked.reservation != nullptr && account.blocked.reservation->key.id == id) {
    cluster_.Release(*account.blocked.reservation);
  }
  if (account.blocked.quota_job == id) ReleaseQuotaReservation(account);
  if (account.blocked.job == id) account.blocked.job = {};
}

void Backlog::Unpin(Lane& lane) {
  --lane.pins;
  NoteIfUnused(lane);
}

void Backlog::NoteIfUnused(Lane& lane) {
  if (lane.keys.empty() && !std::exchange(lane.to_sweep, true)) unused_.push_back(&lane);
}

void Backlog::Sweep() {
  for (Lane* lane : unused_) {
    lane->to_sweep = false;
    if (!lane->keys.empty() || lane->pins > 0) continue;
    ShapeState& shape_state = *lane->shape_state;
    shape_state.lanes.erase(lane->tenant->id);
    if (!shape_state.lanes.empty()) continue;
    for (const auto& pool_shape : shape_state.in_pools)
      pool_shape->pool->fit_cache.Remove(*pool_shape);
    shapes_.erase(shapes_.find(shape_state.key));
  }
  unused_.clear();
}

void Backlog::FindPools(ShapeState& shape_state) {
  shape_state.filters_version = VersionOf(shape_state);
  for (auto& [name, pool] : cluster_.pools()) {
    auto pool_shape = MakePoolShape(pool, shape_state);
    if (pool_shape == nullptr) continue;
    pool.fit_cache.Add(*pool_shape);
    shape_state.in_pools.push_back(std::move(pool_shape));
  }
}

void Backlog::UpdatePools() {
  std::vector<ShapeState*> stale;
  for (const auto& [key, shape_state] : shapes_) {
    if (shape_state->filters_version != VersionOf(*shape_state)) stale.push_back(shape_state.get());
  }
  std::ranges::sort(stale, {}, &ShapeState::key);
  for (ShapeState* shape_state : stale) {
    const auto for_each_account = [&](auto visit) {
      for (const auto& [tenant, lane] : shape_state->lanes) {
        if (lane->keys.empty()) continue;
        for (const auto& pool_shape : shape_state->in_pools) {
          visit(*lane, *pool_shape, AccountOf(*lane, *pool_shape));
        }
      }
    };
    for_each_account([&](Lane& lane, PoolShape& pool_shape, ShareNode& account) {
      Unlist(lane, pool_shape);
      AddPending(account, shape_state->shape, -lane.count);
      if (account.blocked.reservation != nullptr &&
          account.blocked.reservation->head.lane == &lane) {
        cluster_.Release(*account.blocked.reservation);
      }
    });
    for (const auto& pool_shape : shape_state->in_pools)
      pool_shape->pool->fit_cache.Remove(*pool_shape);
    shape_state->in_pools.clear();
    FindPools(*shape_state);
    for_each_account([&](Lane& lane, PoolShape& pool_shape, ShareNode& account) {
      List(lane, pool_shape);
      AddPending(account, shape_state->shape, lane.count);
      pool_shape.pool->MarkDirty();
    });
  }
}

}  // namespace berth::scheduler
