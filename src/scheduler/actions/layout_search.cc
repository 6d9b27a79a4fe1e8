#include "scheduler/actions/layout_search.h"

#include <algorithm>

#include "scheduler/actions/node_search.h"

namespace berth::scheduler {
namespace {

std::span<const NodeId> NodesOfDomain(const DomainTree& tree, DomainTree::Domain domain) {
  return std::span(tree.nodes()).subspan(domain.first, domain.end - domain.first);
}

const DomainTree& TreeFor(const PoolShape& pool_shape, const std::vector<std::string>& levels) {
  return pool_shape.parts.front().filter->TreeIn(pool_shape.pool->name, pool_shape.shape->topology,
                                                 levels);
}

}  // namespace

LayoutSearch::LayoutSearch(Cluster& cluster, const PoolShape& pool_shape)
    : cluster_(cluster),
      pool_shape_(pool_shape),
      tree_(TreeFor(pool_shape, LevelsFor(cluster.policy(), *pool_shape.shape))) {}

const LayoutGoal& LayoutSearch::goal() const {
  const uint64_t version = pool_shape_.pool->config_version;
  if (std::exchange(pool_shape_.layout_goal_version, version) != version) {
    const DomainRoom when_empty(tree_, [&](NodeId node) {
      return FitOn(cluster_.node(node), pool_shape_, pool_shape_.parts.front(),
                   Horizon::WhenEmpty())
          .members();
    });
    pool_shape_.layout_goal = std::make_shared<const LayoutGoal>(*pool_shape_.shape, when_empty);
  }
  return *pool_shape_.layout_goal;
}

// The nodes that only the other parts can use, such as those without GPUs for a leader.
std::vector<NodeState*> LayoutSearch::NodesOfOtherParts(const NodeState& beside) const {
  if (pool_shape_.parts.size() == 1) return {};
  std::vector<NodeState*> nodes =
      NodesInDomain(pool_shape_, pool_shape_.shape->topology.DomainOf(beside.spec()).value_or(""));
  std::erase_if(nodes, [&](const NodeState* node) { return tree_.Has(node->id()); });
  return nodes;
}

bool LayoutSearch::Place(absl::FunctionRef<int64_t(const NodeState&)> members_on, bool insists,
                         absl::FunctionRef<bool(std::span<NodeState* const>)> assign) const {
  const DomainRoom room(tree_, [&](NodeId node) { return members_on(cluster_.node(node)); });
  const std::optional<DomainRoom::Choice> choice = goal().Choose(room, insists);
  if (!choice) return false;
  const std::vector<NodeState*> others =
      NodesOfOtherParts(cluster_.node(tree_.nodes()[choice->back().front().first]));
  // Tier 0 is left out, because it says nothing about closeness.
  for (size_t at = choice->size(); at-- > 1;) {
    std::vector<NodeState*> nodes = others;
    for (const DomainTree::Domain domain : (*choice)[at]) {
      std::ranges::transform(NodesOfDomain(tree_, domain), std::back_inserter(nodes),
                             [&](NodeId node) { return &cluster_.node(node); });
    }
    if (assign(nodes)) return true;
  }
  return false;
}

void LayoutSearch::SortByDomain(std::span<Assignment> assignments) const {
  const auto place_of = [&](const Assignment& one) {
    return tree_.Has(one.node->id()) ? tree_.PlaceOf(one.node->id()) : UINT32_MAX;
  };
  for (const PoolShape::Part& part : pool_shape_.parts) {
    std::ranges::stable_sort(assignments.first(part.count), {}, place_of);
    assignments = assignments.subspan(part.count);
  }
}

v1::Layout LayoutSearch::Describe(std::span<const Assignment> assignments) const {
  std::vector<NodeId> nodes;
  std::vector<const Node::Description*> used;
  nodes.reserve(assignments.size());
  used.reserve(assignments.size());
  for (const Assignment& assignment : assignments) {
    nodes.push_back(assignment.node->id());
    used.push_back(assignment.node->description.get());
  }
  // Other parts can be on nodes that `tree_` lacks, so the gang's nodes get a tree of their own.
  std::ranges::sort(used, {}, [](const auto* node) { return node->record.id(); });
  used.erase(std::ranges::unique(used).begin(), used.end());
  return goal().Describe(DomainTree(used, "", tree_.levels()), nodes);
}

// A reservation is planned on few nodes, and many times, so it does not use the whole tree.
DomainTree LayoutSearch::TreeOf(std::span<const RoomFrom> openings) const {
  std::vector<const Node::Description*> nodes;
  nodes.reserve(openings.size());
  for (const RoomFrom& opening : openings)
    nodes.push_back(cluster_.node(opening.node).description.get());
  std::ranges::sort(nodes, {}, [](const auto* node) { return node->record.id(); });
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  return {nodes, pool_shape_.shape->topology.label, tree_.levels()};
}

std::optional<Time> LayoutSearch::FirstMet(std::span<const RoomFrom> openings) const {
  return goal().FirstMet(TreeOf(openings), openings);
}

std::vector<NodeId> LayoutSearch::Closest(std::span<const RoomFrom> openings) const {
  const DomainTree tree = TreeOf(openings);
  const auto choice = goal().Choose(RoomBy(Time::max(), tree, openings), /*insists=*/false);
  std::vector<NodeId> nodes;
  if (!choice) return nodes;
  // The tier above the nodes leaves the planner a choice within each rack.
  for (const DomainTree::Domain domain : (*choice)[choice->size() - 2])
    std::ranges::copy(NodesOfDomain(tree, domain), std::back_inserter(nodes));
  std::ranges::sort(nodes);
  return nodes;
}

void MoveToUsedDomain(Cluster& cluster, const PoolShape& pool_shape, const NodeState& chosen,
                      absl::FunctionRef<bool(NodeState&)> takes) {
  const auto is_idle = [&](NodeId id) {
    return cluster.node(id).tenancies.empty() && cluster.node(id).reserved == nullptr;
  };
  if (!is_idle(chosen.id())) return;
  const DomainTree& tree = TreeFor(pool_shape, cluster.policy().topology);
  const size_t tier = tree.node_tier() - 1;
  const auto own =
      NodesOfDomain(tree, tree.DomainsOf(tier)[tree.IndexOf(tier, tree.PlaceOf(chosen.id()))]);
  if (own.size() == 1 || !std::ranges::all_of(own, is_idle)) return;
  for (const DomainTree::Domain domain : tree.DomainsOf(tier)) {
    const std::span<const NodeId> nodes = NodesOfDomain(tree, domain);
    if (std::ranges::all_of(nodes, is_idle)) continue;
    for (const NodeId id : nodes) {
      NodeState& node = cluster.node(id);
      if (is_idle(id) && node.capacity() == chosen.capacity() && takes(node)) return;
    }
  }
}

}  // namespace berth::scheduler
