// Placement by the levels of --topology and --prefer: which nodes a gang is offered, and which a
// backfill reservation keeps for it. node_search.h then puts the members on those nodes.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <span>
#include <vector>

#include "scheduler/backlog/backlog.h"
#include "scheduler/feasibility/layout.h"

namespace berth::scheduler {

// The search for one gang in one pool, whose LevelsFor must not be empty. It is valid until a node
// is described anew. Each method visits the nodes that admit the gang once or a few times.
class LayoutSearch {
 public:
  LayoutSearch(Cluster& cluster, const PoolShape& pool_shape);

  // Calls `assign` with the nodes of the tightest layout. Unequal members may not fit there, so it
  // goes on with all nodes of that layout's racks, then of its zones, until `assign` returns true.
  // Returns whether it did. A gang that waits gets only a layout that meets its preference.
  bool Place(absl::FunctionRef<int64_t(const NodeState&)> members_on, bool insists,
             absl::FunctionRef<bool(std::span<NodeState* const>)> assign) const;
  // Orders the members of each part by domain, so that neighbouring ranks are close together.
  void SortByDomain(std::span<Assignment> assignments) const;
  v1::Layout Describe(std::span<const Assignment> assignments) const;

  // For a gang of equal members. `openings` are sorted by time, and are on nodes that admit it.
  // FirstMet is LayoutGoal's. Closest gives the nodes, sorted by id, in the fewest domains that
  // hold the gang once all openings have come, and nothing if they are too few.
  std::optional<Time> FirstMet(std::span<const RoomFrom> openings) const;
  std::vector<NodeId> Closest(std::span<const RoomFrom> openings) const;

 private:
  const LayoutGoal& goal() const;
  DomainTree TreeOf(std::span<const RoomFrom> openings) const;
  std::vector<NodeState*> NodesOfOtherParts(const NodeState& beside) const;

  Cluster& cluster_;
  const PoolShape& pool_shape_;
  const DomainTree& tree_;
};

// For a single job that is about to take `chosen`. If that would break up an empty domain of the
// server's narrowest level, it offers the job to equal, idle nodes in domains that are in use,
// until one `takes` it. The server must have levels.
void MoveToUsedDomain(Cluster& cluster, const PoolShape& pool_shape, const NodeState& chosen,
                      absl::FunctionRef<bool(NodeState&)> takes);

}  // namespace berth::scheduler
