// Caches which nodes match a job's constraints.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/strings.h"
#include "scheduler/feasibility/domains.h"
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
  };

  explicit NodeFilter(std::shared_ptr<const Requirements> needs) : needs_(std::move(needs)) {}

  bool Has(NodeId node) const { return has_[node] != 0; }
  // By the name of the pool.
  const std::map<std::string, Nodes>& pools() const { return pools_; }
  // Rises when a pool gains its first matching node of some capacity, or loses its last.
  uint64_t version() const { return version_; }

  // The nodes of one of pools(), grouped for a topology. Valid until a node is added or removed.
  const Domains<NodeState>& DomainsIn(const std::string& pool, const Topology& topology);

  void Add(NodeState& node);
  void Remove(const NodeState& node);

 private:
  std::shared_ptr<const Requirements> needs_;
  std::vector<uint8_t> has_;
  std::map<std::string, Nodes> pools_;
  std::map<std::pair<std::string, std::string>, Domains<NodeState>> domains_;  // By pool and label.
  uint64_t version_ = 1;
};

// Keeps the filters up to date. Requirements with the same node key share one filter.
class NodeFilters {
 public:
  // `nodes` is every node, and must outlive this.
  explicit NodeFilters(const std::vector<std::unique_ptr<NodeState>>& nodes) : nodes_(nodes) {}

  std::shared_ptr<NodeFilter> For(const std::shared_ptr<const Requirements>& needs);

  // Remove a node before its description changes, and add it again afterwards.
  void Add(NodeState& node);
  void Remove(const NodeState& node);

 private:
  const std::vector<std::unique_ptr<NodeState>>& nodes_;
  StringMap<std::shared_ptr<NodeFilter>> filters_;
  size_t sweep_at_ = 0;
};

}  // namespace berth::scheduler
