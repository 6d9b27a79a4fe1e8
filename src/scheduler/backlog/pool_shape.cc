#include "scheduler/backlog/pool_shape.h"

#include <algorithm>

#include "scheduler/actions/node_search.h"

namespace berth::scheduler {
namespace {

// A bound on the default memory of one part of a gang, which keeps sums from overflowing.
constexpr int64_t kMostExtraMemory = int64_t{1} << 55;

// The least and the most memory that a member would get on these nodes.
std::pair<int64_t, int64_t> MemoryRangeOn(const Requirements& needs,
                                          const NodeFilter::Nodes& nodes) {
  int64_t least = INT64_MAX;
  int64_t most = 0;
  for (const auto& [size, count] : nodes.sizes) {
    if (needs.Shortage(size, Resources())) continue;
    least = std::min(least, needs.MemoryOn(size));
    most = std::max(most, needs.MemoryOn(size));
  }
  return {std::min(least, most), most};
}

int64_t MembersOn(const NodeState& node, const PoolShape& pool_shape) {
  int64_t members = 0;
  for (const PoolShape::Part& part : pool_shape.parts) {
    if (!IsCandidate(node, pool_shape, part)) continue;
    // An offer can consist of resources that are set aside for its queue, or displace another
    // offer. So it may be possible on a node with nothing free.
    if (pool_shape.shape->takes_offers) return 1;
    const Fit fit =
        FitOn(node, pool_shape, part, Horizon::Now(/*with_reserved=*/true, GpuRule::kNone));
    if (fit) members += part.count == 1 ? 1 : fit.members();
  }
  return members;
}

}  // namespace

const PoolShape& PoolShape::Measured() const {
  uint64_t version = 0;
  for (const Part& part : parts) version += part.filter->version();
  if (std::exchange(sizes_version, version) == version) return *this;
  least_size = most_size = shape->total;
  for (const Part& part : parts) {
    const int64_t named = part.least_memory = part.needs->resources.memory_bytes;
    if (named > 0 || shape->takes_offers) continue;
    const auto [least, most] = MemoryRangeOn(*part.needs, *part.admitted);
    part.least_memory = least;
    // Capped, because a gang may name far more members than such nodes could hold.
    least_size.memory_bytes += std::min(least, kMostExtraMemory / part.count) * part.count;
    most_size.memory_bytes += std::min(most, kMostExtraMemory / part.count) * part.count;
  }
  return *this;
}

bool MayFit(const PoolShape& pool_shape, std::optional<FitFailure>& failure) {
  if (!failure) return true;
  const NodeIndexes& indexes = pool_shape.pool->indexes;
  const auto freed = indexes.FreedSince(failure->freed_seen, NodeIndexes::kFewNodes);
  if (!freed) return true;
  int64_t gained = 0;
  for (auto node = freed->begin(); node != freed->end() && gained < failure->missing; ++node) {
    if (std::find(freed->begin(), node, *node) == node) gained += MembersOn(**node, pool_shape);
  }
  if (gained >= failure->missing) return true;
  // A gang's gains are booked late, so that a node that is freed again and again counts once.
  if (gained == 0 || 2 * freed->size() > NodeIndexes::kFewNodes) {
    failure->missing -= gained;
    failure->freed_seen = indexes.freed_seen();
  }
  return false;
}

}  // namespace berth::scheduler
