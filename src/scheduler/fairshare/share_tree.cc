#include "scheduler/fairshare/share_tree.h"

namespace berth {
namespace {

void FillInSharesBelow(ShareTree::Node& parent, const Resources& capacity) {
  const auto active_weight = [](const ShareTree::Node& node) {
    return node.shares.demanded > 0 ? node.weight : 0;
  };
  double total_weight = 0;
  for (const auto& child : parent.children) {
    child->shares = {.actual = DominantShare(child->used, capacity),
                     .past = DominantShare(child->past, capacity),
                     .fair = child->fair,
                     .demanded = child->pending.ShareWith(child->used, capacity),
                     .usable = child->usable};
    total_weight += active_weight(*child);
  }
  for (const auto& child : parent.children) {
    if (total_weight > 0)
      child->shares.by_weight = parent.shares.by_weight * active_weight(*child) / total_weight;
    FillInSharesBelow(*child, capacity);
  }
}

}  // namespace

ShareTree::ShareTree(const View& view) {
  view.scheduler.shares.ForEach([&](const auto& status) {
    Node& node = Insert(status->key);
    static_cast<ShareUsage&>(node) = static_cast<const ShareUsage&>(*status);
    node.cordoned = view.state.CordonOnQueue(status->key.queue) != nullptr;
  });
  for (const auto& [key, node] : nodes_) {
    if (key.kind == ShareKind::kUser) LinkUserTotals(*node);
  }
  view.scheduler.pools.ForEach([&](const auto& pool) {
    Node& root = Insert({pool->name});
    ComputeFairShares(root, pool->capacity);
    root.shares.fair = root.shares.by_weight = 1;
    FillInSharesBelow(root, pool->capacity);
  });
}

ShareTree::Node& ShareTree::Insert(const ShareKey& key) {
  Node*& node = nodes_[key];
  if (node != nullptr) return *node;
  if (key.kind == ShareKind::kPool) {
    node = &roots_[key.pool];
  } else {
    Node& parent = Insert(key.Parent());
    auto& siblings = key.kind == ShareKind::kUserTotal ? parent.totals : parent.children;
    node = siblings.emplace_back(std::make_unique<Node>()).get();
    node->parent = &parent;
  }
  node->key = key;
  node->kind = key.kind;
  return *node;
}

void ShareTree::LinkUserTotals(Node& account) {
  for (const Node* above = account.parent; above != nullptr; above = above->parent) {
    if (above->totals.empty()) continue;
    const auto total = nodes_.find({above->key.pool, above->key.queue, ShareKind::kUserTotal,
                                    std::string(LimitedUserOf(account.key.user))});
    if (total != nodes_.end() && !total->second->quotas.empty())
      account.user_totals.push_back(total->second);
  }
}

const ShareTree::Node* ShareTree::Find(const ShareKey& key) const {
  const auto found = nodes_.find(key);
  return found == nodes_.end() ? nullptr : found->second;
}

const ShareTree::Node* ShareTree::FindNearest(ShareKey key) const {
  while (key.kind != ShareKind::kPool && !nodes_.contains(key)) key = key.Parent();
  return Find(key);
}

ShareTree::Shares ShareTree::SharesOf(const ShareKey& key) const {
  const Node* node = Find(key);
  return node == nullptr ? Shares() : node->shares;
}

v1::ShareStatus ShareTree::Of(const std::string& pool, const std::string& queue,
                              const std::string& user) const {
  const Shares shares =
      SharesOf({pool, queue, user.empty() ? ShareKind::kQueue : ShareKind::kUser, user});
  v1::ShareStatus status;
  status.set_pool(pool);
  status.set_queue(queue);
  status.set_user(user);
  status.set_share(shares.actual);
  status.set_fair_share(shares.fair);
  status.set_past_share(shares.past);
  return status;
}

std::vector<std::string> ShareTree::PoolsOf(const std::string& queue) const {
  std::vector<std::string> pools;
  for (const auto& [pool, root] : roots_) {
    const Node* node = Find({pool, queue, ShareKind::kQueue});
    if (node != nullptr && (node->pending.count() > 0 || node->used != Resources()))
      pools.push_back(pool);
  }
  return pools;
}

}  // namespace berth
