#include "scheduler/nodes/node_filter.h"

#include <algorithm>
#include <ranges>

#include "scheduler/feasibility/constraints.h"

namespace berth::scheduler {
namespace {

// What making a filter costs besides its nodes, counted in visits to nodes.
constexpr int64_t kVisitsPerFilter = 200;

bool HoldsSize(std::span<const Resources> sizes, const Resources& size) {
  return std::ranges::any_of(sizes, [&](const Resources& other) {
    return (other.gpu_millis > 0) == (size.gpu_millis > 0) && size.FitsIn(other);
  });
}

}  // namespace

const Domains<NodeState>& NodeFilter::DomainsIn(const std::string& pool, const Topology& topology) {
  return domains_.try_emplace({pool, topology.label}, pools_.at(pool).nodes, topology)
      .first->second;
}

const DomainTree& NodeFilter::TreeIn(const std::string& pool, const Topology& topology,
                                     const std::vector<std::string>& levels) {
  if (const auto found = trees_.find(std::tie(pool, topology.label, levels)); found != trees_.end())
    return found->second;
  std::vector<const Node::Description*> nodes;
  std::ranges::transform(pools_.at(pool).nodes, std::back_inserter(nodes),
                         [](const NodeState* node) { return node->description.get(); });
  return trees_.try_emplace({pool, topology.label, levels}, nodes, topology.label, levels)
      .first->second;
}

void NodeFilter::Add(NodeState& node) {
  if (!is_sparse_) dense_.resize(std::max<size_t>(dense_.size(), node.id() + 1));
  if (CheckConstraints(needs_->of_node, node.spec()) ||
      !HasResourceKinds(needs_->of_node, node.capacity()))
    return;
  if (is_sparse_) {
    sparse_.insert(std::ranges::lower_bound(sparse_, node.id()), node.id());
  } else {
    dense_[node.id()] = true;
  }
  Nodes& in_pool = pools_[node.description->pool];
  in_pool.nodes.insert(std::ranges::lower_bound(in_pool.nodes, node.id(), {}, &NodeState::id),
                       &node);
  if (++in_pool.sizes[node.capacity()] == 1) ++version_;
  domains_.clear();
  trees_.clear();
}

void NodeFilter::Remove(const NodeState& node) {
  if (!Has(node.id())) return;
  if (is_sparse_) {
    std::erase(sparse_, node.id());
  } else {
    dense_[node.id()] = false;
  }
  Nodes& in_pool = pools_.at(node.description->pool);
  in_pool.nodes.erase(std::ranges::lower_bound(in_pool.nodes, node.id(), {}, &NodeState::id));
  if (--in_pool.sizes.at(node.capacity()) == 0) {
    in_pool.sizes.erase(node.capacity());
    ++version_;
  }
  domains_.clear();
  trees_.clear();
}

NodeFilter::Change NodeFilter::UpdateLargest() {
  Change change = Change::kNone;
  if (std::exchange(largest_version_, version_) == version_) return change;
  for (auto& [name, pool] : pools_) {
    const std::vector<Resources> old = std::exchange(pool.largest, {});
    for (const auto& [size, count] : std::views::reverse(pool.sizes)) {
      if (!HoldsSize(pool.largest, size)) pool.largest.push_back(size);
    }
    if (pool.largest == old) continue;
    const auto is_held = [&now = pool.largest](const Resources& size) {
      return HoldsSize(now, size);
    };
    const bool has_grown = !old.empty() && std::ranges::all_of(old, is_held);
    change = std::max(change, has_grown ? Change::kGrown : Change::kOther);
  }
  return change;
}

std::shared_ptr<NodeFilter> NodeFilters::For(const std::shared_ptr<const Requirements>& needs,
                                             int64_t& budget) {
  if (const auto found = filters_.find(needs->node_key); found != filters_.end()) {
    return found->second;
  }
  // Unused filters are dropped only now and then, because making one visits every node.
  if (filters_.size() >= sweep_at_) {
    absl::erase_if(filters_, [](const auto& entry) { return entry.second.use_count() == 1; });
    sweep_at_ = 2 * filters_.size() + 64;
  }
  if (budget <= 0) return nullptr;
  const auto few = labels_.FewNodesFor(needs->constraints());
  auto filter = std::make_shared<NodeFilter>(needs, few.has_value());
  if (few) {
    for (const NodeId id : *few) filter->Add(*nodes_[id]);
    budget -= kVisitsPerFilter;
  } else {
    for (const auto& node : nodes_) filter->Add(*node);
    budget -= std::ssize(nodes_);
  }
  filter->UpdateLargest();
  return filters_[needs->node_key] = filter;
}

NodeFilter::Change NodeFilters::UpdateLargest() {
  NodeFilter::Change change = NodeFilter::Change::kNone;
  for (auto& [key, filter] : filters_) change = std::max(change, filter->UpdateLargest());
  return change;
}

void NodeFilters::Add(NodeState& node) {
  labels_.Clear();
  for (auto& [key, filter] : filters_) filter->Add(node);
}

void NodeFilters::Remove(const NodeState& node) {
  for (auto& [key, filter] : filters_) filter->Remove(node);
}

}  // namespace berth::scheduler
