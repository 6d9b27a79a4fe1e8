// Choosing the nodes for a job among those that are free now.
#pragma once

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "scheduler/backlog/backlog.h"
#include "scheduler/feasibility/fit.h"

namespace berth::scheduler {

// Which resources one attempt at placement may use.
struct PlacementTerms : ReservationAccess {
  static constexpr NodeAmounts kUnbounded = {INT64_MAX, INT64_MAX, INT64_MAX};

  // `prediction` is that of the job's lane. `own` is the job's reservation, or null.
  static PlacementTerms Of(PoolShape& pool_shape, Time now, const Prediction& prediction,
                           Reservation* own);

  Horizon Now(const Timeline& node) const { return Horizon::Now(MayUse(node), beside_gpus); }
  // Whether a member would get more than `most` on the node.
  bool GivesTooMuch(const Timeline& node, const Requirements& needs) const {
    if (most == kUnbounded || !needs.DependsOnNode()) return false;
    const NodeAmounts amounts = needs.AmountsOn(node.capacity());
    return amounts.cpu_millis > most.cpu_millis || amounts.memory_bytes > most.memory_bytes ||
           amounts.gpu_millis > most.gpu_millis;
  }
  // Whether a member may not start on the node whatever is free there, because of that or a window.
  bool RulesOut(const Timeline& node, const Requirements& needs) const {
    return !windows.Allows(node.windows.get(), start) || GivesTooMuch(node, needs);
  }

  Reservation* own = nullptr;
  WindowAccess windows;
  // What it must leave for free GPUs, and what it would have to if it could not be preempted.
  GpuRule beside_gpus = GpuRule::kNone;
  GpuRule borrows_from_gpus = GpuRule::kNone;
  // The most that a member may get where its node decides the amount. It is how quotas keep members
  // off nodes that would give them too much.
  NodeAmounts most = kUnbounded;
};

// See WindowAccess::OfShortest. A front end's demand gets resources until a window stops runs,
// because frameworks replace the tasks that they lose.
WindowAccess AccessOfShortest(const ShapeState& shape_state, const State& state);

// Whether the node is worth asking Fit about: it is a usable node of the pool, its constraints
// match, and neither a trial placement nor a front end's preferences rule it out. Nor do its
// windows, for the shortest job of the shape; PlacementTerms::RulesOut answers for a given job.
bool IsCandidate(const NodeState& node, const PoolShape& pool_shape, const PoolShape::Part& part);

// Fit, for a node that is a candidate.
inline Fit FitOn(const NodeState& node, const PoolShape& pool_shape, const PoolShape::Part& part,
                 Horizon horizon) {
  return {*pool_shape.shape, *part.needs, node, horizon, Fit::Constraints::kKnownToHold};
}

// How many members the resources at the horizon hold, whatever the topology allows.
inline int64_t CapacityInMembers(const Fit& fit) { return fit.available().Count(fit.request()); }

// Whether another node of the same machine and domain holds more members of a gang. A gang uses
// only the best node of a machine, so that it never counts the machine's resources twice.
// `members_on(const NodeState&)` says how many a candidate holds.
template <class MembersOn>
bool HasBetterSibling(const NodeState& node, const PoolShape& pool_shape,
                      const PoolShape::Part& part, MembersOn members_on) {
  if (node.machine == nullptr || pool_shape.shape->members == 1) return false;
  const Topology& topology = pool_shape.shape->topology;
  const auto merit = [&](const NodeState& one) { return std::pair(members_on(one), one.id()); };
  return std::ranges::any_of(node.Siblings(), [&](const NodeState* other) {
    return IsCandidate(*other, pool_shape, part) &&
           topology.DomainOf(other->spec()) == topology.DomainOf(node.spec()) &&
           merit(*other) > merit(node);
  });
}

// The nodes of one domain that admit any member of the gang, sorted by id. Empty if some member
// has no node there.
std::vector<NodeState*> NodesInDomain(const PoolShape& pool_shape, std::string_view domain);

// The best node for one member, among the given nodes or else in the whole pool. A job without GPUs
// prefers a node without them, and there the one with the fewest free CPUs. Among nodes with GPUs,
// the GpuPacker chooses. An exclusive job takes the smallest node: by GPUs, CPUs, and then memory.
std::optional<Assignment> FindNode(Cluster& cluster, const PoolShape& pool_shape,
                                   const PoolShape::Part& part, const PlacementTerms& terms,
                                   std::optional<std::span<NodeState* const>> among);

// Calls `find` unless the shape's FitFailure rules it out, and records if it fails. `find` gets the
// only nodes on which a single job can fit now, if they are known to be few, and returns how many
// members are missing at least.
bool FindWithRecord(PoolShape& pool_shape, const PlacementTerms& terms,
                    absl::FunctionRef<int64_t(std::optional<std::span<NodeState* const>>)> find);

// Nodes for all members, in the order of the shape's parts. False if they do not all fit. Either
// way, the cluster is left as it was. It keeps a FitFailure, so it is quick to fail again.
bool FindNodes(Cluster& cluster, PoolShape& pool_shape, const PlacementTerms& terms,
               std::vector<Assignment>& assignments);

}  // namespace berth::scheduler
