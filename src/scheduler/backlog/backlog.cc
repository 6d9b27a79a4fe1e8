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
  const bool timed = lane.known->shape.time_limit > Duration();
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
std::unique_ptr<PoolShape> MakePoolShape(Pool& pool, ShapeState& known) {
  if (!known.shape.floating.FitsIn(pool.floating)) return nullptr;
  auto pool_shape = std::make_unique<PoolShape>();
  pool_shape->shape = &known.shape;
  pool_shape->least = pool_shape->most = known.shape.total;
  pool_shape->known = &known;
  pool_shape->pool = &pool;
  for (size_t at = 0; at < known.filters.size(); ++at) {
    const auto& [needs, count] = known.shape.parts[at];
    NodeFilter& filter = *known.filters[at];
    const auto nodes = filter.pools().find(pool.name);
    if (nodes == filter.pools().end()) return nullptr;
    // A node can be offered even if all of it is set aside for queues, so its size is not checked.
    const auto memory = known.shape.takes_offers ? MemoryRange{needs->resources.memory_bytes,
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

uint64_t VersionOf(const ShapeState& known) {
  uint64_t version = 0;
  for (const auto& filter : known.filters) version += filter->version();
  return version;
}

}  // namespace

JobOrderKey OrderKeyOf(const Lane& lane, bool by_length) {
  const Shape& shape = lane.known->shape;
  const Rank& first = *lane.ranks.begin();
  const Duration length = shape.time_limit > Duration() ? shape.time_limit : Duration::max();
  return {shape.lead().urgency, first.priority, by_length ? length : Duration(), first.id()};
}

Lane& Backlog::LaneFor(const Template& shared) {
  const auto known = shapes_.find(shared.needs->key);
  if (known == shapes_.end()) return LaneFor(shared, Shape::Of(shared.needs), shared.needs->key);
  return LaneFor(shared, known->second->shape, known->first);
}

Lane& Backlog::LaneFor(const Template& shared, const Shape& shape, const std::string& key,
                       std::unique_ptr<NodePreferences> preferences) {
  std::unique_ptr<ShapeState>& known = shapes_[key];
  if (known == nullptr) {
    known = std::make_unique<ShapeState>();
    known->shape = shape;
    known->preferences = std::move(preferences);
    known->key = key;
    for (const Shape::Part& part : shape.parts) {
      known->filters.push_back(cluster_.filters().For(part.needs));
    }
    FindPools(*known);
  }
  Tenant& tenant = cluster_.tenants().TenantOf(shared);
  std::unique_ptr<Lane>& lane = known->lanes[tenant.id];
  if (lane == nullptr) lane = std::make_unique<Lane>(Lane{.known = known.get(), .tenant = &tenant});
  return *lane;
}

void Backlog::Add(Lane& lane, Rank rank, int64_t count) {
  const bool is_first = lane.ranks.empty() || rank < *lane.ranks.begin();
  if (is_first && !lane.ranks.empty()) {
    for (const auto& pool_shape : lane.known->in_pools) Unlist(lane, *pool_shape);
  }
  lane.ranks.insert(lane.ranks.end(), rank);
  lane.count += count;
  for (const auto& pool_shape : lane.known->in_pools) {
    if (is_first) List(lane, *pool_shape);
    AddPending(AccountOf(lane, *pool_shape), lane.known->shape, count);
    pool_shape->pool->MarkDirty();
  }
}

void Backlog::Remove(Lane& lane, Rank rank, int64_t count) {
  lane.count -= count;
  const bool leaves = lane.known->preferences == nullptr || lane.count == 0;
  const bool was_first = leaves && lane.ranks.begin()->id() == rank.id();
  for (const auto& pool_shape : lane.known->in_pools) {
    ShareNode& account = AccountOf(lane, *pool_shape);
    if (was_first) Unlist(lane, *pool_shape);
    ReleaseReservations(account, rank.id());
    AddPending(account, lane.known->shape, -count);
    pool_shape->pool->MarkDirty();
  }
  if (leaves) lane.ranks.erase(rank);
  if (was_first && !lane.ranks.empty()) {
    for (const auto& pool_shape : lane.known->in_pools) List(lane, *pool_shape);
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
  if (lane.ranks.empty() && !std::exchange(lane.to_sweep, true)) unused_.push_back(&lane);
}

void Backlog::Sweep() {
  for (Lane* lane : unused_) {
    lane->to_sweep = false;
    if (!lane->ranks.empty() || lane->pins > 0) continue;
    ShapeState& known = *lane->known;
    known.lanes.erase(lane->tenant->id);
    if (!known.lanes.empty()) continue;
    for (const auto& pool_shape : known.in_pools) pool_shape->pool->fit_cache.Remove(*pool_shape);
    shapes_.erase(shapes_.find(known.key));
  }
  unused_.clear();
}

void Backlog::FindPools(ShapeState& known) {
  known.filters_version = VersionOf(known);
  for (auto& [name, pool] : cluster_.pools()) {
    auto pool_shape = MakePoolShape(pool, known);
    if (pool_shape == nullptr) continue;
    pool.fit_cache.Add(*pool_shape);
    known.in_pools.push_back(std::move(pool_shape));
  }
}

void Backlog::Reassign() {
  std::vector<ShapeState*> stale;
  for (const auto& [key, known] : shapes_) {
    if (known->filters_version != VersionOf(*known)) stale.push_back(known.get());
  }
  std::ranges::sort(stale, {}, &ShapeState::key);
  for (ShapeState* known : stale) {
    const auto for_each_account = [&](auto visit) {
      for (const auto& [tenant, lane] : known->lanes) {
        if (lane->ranks.empty()) continue;
        for (const auto& pool_shape : known->in_pools) {
          visit(*lane, *pool_shape, AccountOf(*lane, *pool_shape));
        }
      }
    };
    for_each_account([&](Lane& lane, PoolShape& pool_shape, ShareNode& account) {
      Unlist(lane, pool_shape);
      AddPending(account, known->shape, -lane.count);
      if (account.blocked.reservation != nullptr &&
          account.blocked.reservation->head.lane == &lane) {
        cluster_.Release(*account.blocked.reservation);
      }
    });
    for (const auto& pool_shape : known->in_pools) pool_shape->pool->fit_cache.Remove(*pool_shape);
    known->in_pools.clear();
    FindPools(*known);
    for_each_account([&](Lane& lane, PoolShape& pool_shape, ShareNode& account) {
      List(lane, pool_shape);
      AddPending(account, known->shape, lane.count);
      pool_shape.pool->MarkDirty();
    });
  }
}

}  // namespace berth::scheduler
