#include "scheduler/backlog/pool_shape.h"

#include <algorithm>

#include "scheduler/actions/node_search.h"

namespace berth::scheduler {
namespace {

// A bound on what one part of a gang gets beyond its request, which keeps sums from overflowing.
constexpr int64_t kMostExtra = int64_t{1} << 55;

// The least and the most of each resource that a member would get on these nodes.
std::pair<NodeAmounts, NodeAmounts> RangeOn(const Requirements& needs,
                                            const NodeFilter::Nodes& nodes) {
  std::optional<NodeAmounts> least;
  NodeAmounts most = needs.resources.WithoutNamed();
  for (const auto& [size, count] : nodes.sizes) {
    if (needs.Shortage(size, Resources())) continue;
    const NodeAmounts amounts = needs.AmountsOn(size);
    NodeAmounts& low = least ? *least : least.emplace(amounts);
    for (const auto& [name, amount] : kNodeAmounts) {
      low.*amount = std::min(low.*amount, amounts.*amount);
      most.*amount = std::max(most.*amount, amounts.*amount);
    }
  }
  return {least.value_or(most), most};
}

// Adds to `size` what the part's members get beyond their request, if each gets `amounts`.
void AddExtra(const PoolShape::Part& part, NodeAmounts amounts, Resources& size) {
  const NodeAmounts asked = part.needs->resources.WithoutNamed();
  // Capped, because a gang may name far more members than such nodes could hold.
  for (const auto& [name, amount] : kNodeAmounts)
    amounts.*amount = std::min(amounts.*amount - asked.*amount, kMostExtra / part.count);
  size.Add(amounts, {}, part.count);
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
    part.least_memory = part.needs->resources.memory_bytes;
    if (!part.needs->DependsOnNode() || shape->takes_offers) continue;
    const auto [least, most] = RangeOn(*part.needs, *part.admitted);
    part.least_memory = least.memory_bytes;
    AddExtra(part, least, least_size);
    AddExtra(part, most, most_size);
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
