#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/strings.h"
#include "scheduler/feasibility/domains.h"
#include "scheduler/nodes/node_state.h"

namespace berth::scheduler {

// The nodes that some requirements admit, whatever their size and load. Labels and taints are
// looked at once for each node, and never while a job is being placed.
class NodeFilter {
 public:
  // Nodes of one pool.
  struct Nodes {
    std::vector<NodeState*> nodes;
    std::map<Resources, int64_t> sizes;  // How many have each capacity.
  };

  explicit NodeFilter(std::shared_ptr<const Requirements> needs) : needs_(std::move(needs)) {}

  bool Has(NodeId node) const { return has_[node] != 0; }
  // By the name of the pool.
  const std::map<std::string, Nodes>& pools() const { return pools_; }
  // Rises when a size appears in a pool, or goes.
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

// Keeps one filter for all requirements that admit the same nodes.
class NodeFilters {
 public:
  // `nodes` is every node, and must outlive this.
  explicit NodeFilters(const std::vector<std::unique_ptr<NodeState>>& nodes) : nodes_(nodes) {}

  std::shared_ptr<NodeFilter> For(const std::shared_ptr<const Requirements>& needs);

  // A node leaves before its description changes, and joins after.
  void Add(NodeState& node);
  void Remove(const NodeState& node);

 private:
  const std::vector<std::unique_ptr<NodeState>>& nodes_;
  StringMap<std::shared_ptr<NodeFilter>> filters_;
  size_t sweep_at_ = 0;
};

}  // namespace berth::scheduler
