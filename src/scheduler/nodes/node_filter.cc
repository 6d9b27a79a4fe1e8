#include "scheduler/nodes/node_filter.h"

#include <algorithm>

#include "scheduler/feasibility/constraints.h"

namespace berth::scheduler {

const Domains<NodeState>& NodeFilter::DomainsIn(const std::string& pool, const Topology& topology) {
  return domains_.try_emplace({pool, topology.label}, pools_.at(pool).nodes, topology)
      .first->second;
}

void NodeFilter::Add(NodeState& node) {
  has_.resize(std::max<size_t>(has_.size(), node.id() + 1));
  if (CheckConstraints(needs_->of_node, node.spec()) ||
      !HasResourceKinds(needs_->of_node, node.capacity()))
    return;
  has_[node.id()] = 1;
  Nodes& in_pool = pools_[node.description->pool];
  in_pool.nodes.insert(std::ranges::lower_bound(in_pool.nodes, node.id(), {}, &NodeState::id),
                       &node);
  if (++in_pool.sizes[node.capacity()] == 1) ++version_;
  domains_.clear();
}

void NodeFilter::Remove(const NodeState& node) {
  if (std::exchange(has_[node.id()], 0) == 0) return;
  Nodes& in_pool = pools_.at(node.description->pool);
  in_pool.nodes.erase(std::ranges::lower_bound(in_pool.nodes, node.id(), {}, &NodeState::id));
  if (--in_pool.sizes.at(node.capacity()) == 0) {
    in_pool.sizes.erase(node.capacity());
    ++version_;
  }
  domains_.clear();
}

std::shared_ptr<NodeFilter> NodeFilters::For(const std::shared_ptr<const Requirements>& needs) {
  if (const auto found = filters_.find(needs->node_key); found != filters_.end()) {
    return found->second;
  }
  // Unused filters are dropped only now and then, because making one visits every node.
  if (filters_.size() >= sweep_at_) {
    absl::erase_if(filters_, [](const auto& entry) { return entry.second.use_count() == 1; });
    sweep_at_ = 2 * filters_.size() + 64;
  }
  auto filter = std::make_shared<NodeFilter>(needs);
  for (const auto& node : nodes_) filter->Add(*node);
  return filters_[needs->node_key] = filter;
}

void NodeFilters::Add(NodeState& node) {
  for (auto& [key, filter] : filters_) filter->Add(node);
}

void NodeFilters::Remove(const NodeState& node) {
  for (auto& [key, filter] : filters_) filter->Remove(node);
}

}  // namespace berth::scheduler
