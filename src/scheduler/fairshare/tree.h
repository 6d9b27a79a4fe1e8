// Weighted dominant resource fairness over a tree of queues and users. The scheduler's tree
// (ShareNode) and the readers' copy (ShareTree) both use these templates, so they cannot disagree.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "model/shares.h"

namespace berth {

// `Node` derives from this, and adds `bool IsCordoned() const`.
template <class Node>
struct ShareTreeNode : ShareUsage {
  Node* parent = nullptr;
  ShareKind kind = ShareKind::kPool;

  // ComputeFairShares sets these two. Both are dominant shares of the pool, from 0 to 1.
  double usable = 0;  // What its running and waiting work could take, within its quotas.
  double fair = 0;

  std::vector<std::unique_ptr<Node>> children;

 private:
  friend Node;
  ShareTreeNode() = default;
};

// The largest dominant share that this work could have within these quotas.
double UsableShare(const Resources& used, const PendingResources& pending,
                   std::span<const Quota> quotas, const Resources& capacity);

struct Contender {
  double weight = 1;
  double usable = 0;
  double* fair = nullptr;  // Where the result goes.
};

// Divides `share` by weight, and passes on what a contender cannot use. If three of equal weight
// divide 0.9 and one can use only 0.1, the others get 0.4 each. Reorders `contenders`.
void DivideShare(double share, std::span<Contender> contenders);

namespace share_tree_detail {

template <class Node>
void SumUsable(Node& node, const Resources& capacity) {
  node.usable = node.IsCordoned() ? UsableShare(node.used, {}, node.quotas, capacity)
                                  : UsableShare(node.used, node.pending, node.quotas, capacity);
  double below = 0;
  for (const auto& child : node.children) {
    SumUsable(*child, capacity);
    below += child->usable;
  }
  if (node.kind == ShareKind::kQueue) node.usable = std::min(node.usable, below);
}

template <class Node>
void Divide(Node& node, std::vector<Contender>& scratch) {
  scratch.clear();
  for (const auto& child : node.children) {
    child->fair = 0;
    if (child->usable > 0) scratch.push_back({child->weight, child->usable, &child->fair});
  }
  DivideShare(node.fair, scratch);
  for (const auto& child : node.children) {
    if (!child->children.empty()) Divide(*child, scratch);
  }
}

}  // namespace share_tree_detail

// Sets `usable` and `fair` throughout the tree of a pool with this capacity.
template <class Node>
void ComputeFairShares(Node& root, const Resources& capacity) {
  for (const auto& queue : root.children) share_tree_detail::SumUsable(*queue, capacity);
  root.fair = 1;
  std::vector<Contender> scratch;
  share_tree_detail::Divide(root, scratch);
}

}  // namespace berth
