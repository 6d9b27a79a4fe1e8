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
  // The node whose share this one's jobs count as: itself, or see ShareUsage::has_own_share.
  const Node& ShareHolder() const {
    return has_own_share ? static_cast<const Node&>(*this) : *parent;
  }
  Node& ShareHolder() { return has_own_share ? static_cast<Node&>(*this) : *parent; }

  Node* parent = nullptr;
  ShareKind kind = ShareKind::kPool;

  // ComputeFairShares sets these two. Both are dominant shares of the pool, from 0 to 1.
  double usable = 0;  // What its running and waiting work could take, within its quotas.
  double fair = 0;
  // It sets this too. For its weight, the node or an ancestor has lately used clearly more than the
  // mean of the siblings that have work.
  bool has_used_more = false;

  std::vector<std::unique_ptr<Node>> children;
  // In a queue: its nodes of the kind kUserTotal, which have it as their parent.
  std::vector<std::unique_ptr<Node>> totals;
  // In a user's account: that user's totals in each queue at or above it that has user limits.
  std::vector<Node*> user_totals;

 private:
  friend Node;
  ShareTreeNode() = default;
};

// A node's claim among its siblings: the lowest level goes first, and fairness makes them equal.
// Past use has so much weight that what is held now counts like 5 hours more of it, with the
// default half-life. So a job is charged for those hours in advance, from its start.
inline double LevelOf(double share, double past_share, double weight) {
  constexpr double kWeightOfPast = 48;
  return (share + kWeightOfPast * past_share) / weight;
}

// The largest dominant share that this work could have within these quotas.
double UsableShare(const Resources& used, const PendingResources& pending,
                   std::span<const Quota> quotas, const Resources& capacity);

// The part of the waiting work, from 0 to 1, that has room in what is left of the quota.
double PartThatFits(const PendingResources& pending, const Quota& quota, const Resources& capacity);

struct Contender {
  double weight = 1;
  double usable = 0;
  double* fair = nullptr;  // Where the result goes.
};

// Divides `share` by weight, and passes on what a contender cannot use. If three of equal weight
// divide 0.9 and one can use only 0.1, the others get 0.4 each. Reorders `contenders`.
void DivideShare(double share, std::span<Contender> contenders);

namespace share_tree_detail {

// Limits on jobs and on users also count what is not in `node.used`: other pools and subqueues. So
// they are applied by what they have left.
template <class Node>
double PartWithinLimits(const Node& node, const Resources& capacity) {
  double part = 1;
  for (const Quota& quota : node.quotas) {
    if (quota.resource == kRunningJobs)
      part = std::min(part, PartThatFits(node.pending, quota, capacity));
  }
  for (const Node* total : node.user_totals) {
    for (const Quota& quota : total->quotas)
      part = std::min(part, PartThatFits(node.pending, quota, capacity));
  }
  return part;
}

template <class Node>
void SumUsable(Node& node, const Resources& capacity) {
  node.usable = node.IsCordoned() ? UsableShare(node.used, {}, node.quotas, capacity)
                                  : UsableShare(node.used, node.pending, node.quotas, capacity);
  if (const double part = PartWithinLimits(node, capacity); part < 1)
    node.usable = std::min(node.usable, node.pending.ShareOfPartWith(part, node.used, capacity));
  double below = 0;
  bool has_limited_users = false;
  for (const auto& child : node.children) {
    SumUsable(*child, capacity);
    below += child->usable;
    has_limited_users = has_limited_users || !child->user_totals.empty();
  }
  if (node.kind == ShareKind::kQueue || has_limited_users)
    node.usable = std::min(node.usable, below);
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

template <class Node>
void ComparePast(Node& node, const Resources& capacity) {
  constexpr double kClearlyMore = 1.03;
  // A smaller past share counts as none, or one short job would mark its owner for weeks.
  constexpr double kLeastPastShare = 0.01;
  double shares = 0;
  double weights = 0;
  for (const auto& child : node.children) {
    if (child->usable <= 0) continue;
    shares += DominantShare(child->past, capacity);
    weights += child->weight;
  }
  for (const auto& child : node.children) {
    const double own = child->usable > 0 ? DominantShare(child->past, capacity) : 0;
    child->has_used_more =
        node.has_used_more ||
        (own > kLeastPastShare && own / child->weight > kClearlyMore * shares / weights);
    ComparePast(*child, capacity);
  }
}

}  // namespace share_tree_detail

// Sets `usable`, `fair` and `has_used_more` throughout the tree of a pool with this capacity.
template <class Node>
void ComputeFairShares(Node& root, const Resources& capacity) {
  for (const auto& queue : root.children) share_tree_detail::SumUsable(*queue, capacity);
  root.fair = 1;
  std::vector<Contender> scratch;
  share_tree_detail::Divide(root, scratch);
  share_tree_detail::ComparePast(root, capacity);
}

}  // namespace berth
