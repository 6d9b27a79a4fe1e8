// Caches which nodes match a job's constraints.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "base/strings.h"
#include "scheduler/feasibility/domain_tree.h"
#include "scheduler/feasibility/domains.h"
#include "scheduler/feasibility/label_index.h"
#include "scheduler/nodes/node_state.h"

namespace berth::scheduler {

// The nodes that match one set of constraints, whatever their size and load. Labels and taints are
// checked once for each node, and never while a job is being placed.
class NodeFilter {
 public:
  // The matching nodes of one pool, sorted by id.
  struct Nodes {
    std::vector<NodeState*> nodes;
    std::map<Resources, int64_t> sizes;  // How many have each capacity.
    // The capacities that no other holds, as of the last UpdateLargest. Those with GPUs and those
    // without are compared apart.
    std::vector<Resources> largest;
  };
  // How `largest` has changed in any pool. kGrown means that it still holds all that it held.
  enum class Change : uint8_t { kNone, kGrown, kOther };

  // `is_sparse` says that few nodes will match.
  NodeFilter(std::shared_ptr<const Requirements> needs, bool is_sparse)
      : needs_(std::move(needs)), is_sparse_(is_sparse) {}

  bool Has(NodeId node) const {
    return is_sparse_ ? std::ranges::binary_search(sparse_, node) : dense_[node];
  }
  // By the name of the pool.
  const std::map<std::string, Nodes>& pools() const { return pools_; }
  // Rises when a pool gains its first matching node of some capacity, or loses its last.
  uint64_t version() const { return version_; }

  // The nodes of one of pools(), grouped for a topology. Valid until a node is added or removed.
  const Domains<NodeState>& DomainsIn(const std::string& pool, const Topology& topology);
  // The same nodes by these levels, and valid for as long.
  const DomainTree& TreeIn(const std::string& pool, const Topology& topology,
                           const std::vector<std::string>& levels);

  void Add(NodeState& node);
  void Remove(const NodeState& node);
  Change UpdateLargest();

 private:
  std::shared_ptr<const Requirements> needs_;
  // The matching nodes: as sorted ids if they are few, and otherwise as a flag for every node.
  bool is_sparse_;
  std::vector<NodeId> sparse_;
  std::vector<bool> dense_;
  std::map<std::string, Nodes> pools_;
  std::map<std::pair<std::string, std::string>, Domains<NodeState>> domains_;  // By pool and label.
  // By pool, label and levels.
  std::map<std::tuple<std::string, std::string, std::vector<std::string>>, DomainTree, std::less<>>
      trees_;
  uint64_t version_ = 1;
  uint64_t largest_version_ = 1;
};

// Keeps the filters up to date. Requirements with the same node key share one filter.
class NodeFilters {
 public:
  // `nodes` is every node. Both must outlive this.
  NodeFilters(const State& state, const std::vector<std::unique_ptr<NodeState>>& nodes)
      : nodes_(nodes), labels_(state) {}

  // Making a filter visits every node, unless the job is pinned to a few. The visits are taken from
  // `budget`, and once that is used up the result is null for a new one.
  std::shared_ptr<NodeFilter> For(const std::shared_ptr<const Requirements>& needs,
                                  int64_t& budget);
  // Calls UpdateLargest on every filter, and returns the greatest change.
  NodeFilter::Change UpdateLargest();

  // Remove a node before its description changes, and add it again afterwards.
  void Add(NodeState& node);
  void Remove(const NodeState& node);

 private:
  const std::vector<std::unique_ptr<NodeState>>& nodes_;
  StringMap<std::shared_ptr<NodeFilter>> filters_;
  LabelIndex labels_;
  size_t sweep_at_ = 0;
};

}  // namespace berth::scheduler
