#include "scheduler/standings.h"

#include "model/names.h"

namespace berth {

Standing::Key Standing::Key::Parent() const {
  if (kind == ShareKind::kUser) return {pool, queue, ShareKind::kOwnJobs};
  if (kind == ShareKind::kOwnJobs) return {pool, queue, ShareKind::kQueue};
  const std::string parent(ParentQueue(queue));
  return {pool, parent, parent.empty() ? ShareKind::kPool : ShareKind::kQueue};
}

Standing::Key AccountOf(const State& state, const Job& job, const std::string& pool) {
  const Template& shared = job.shared();
  if (!state.queues.Find(shared.queue)->settings->fair_users()) {
    return {pool, shared.queue, ShareKind::kOwnJobs};
  }
  return {pool, shared.queue, ShareKind::kUser, shared.user()};
}

Standings::Standings(const View& view) : view_(view) {
  view.outlook.standings.ForEach([&](const auto& standing) {
    Entry& entry = entries_[standing->key];
    entry.standing = standing.get();
    if (standing->key.kind != ShareKind::kPool)
      entries_[standing->key.Parent()].children.push_back(&entry);
  });
  view.outlook.pools.ForEach([&](const auto& pool) {
    Entry& root = entries_[{pool->name}];
    for (Entry* queue : root.children) SumUsable(*queue, pool->capacity);
    root.shares.fair = root.shares.by_weight = 1;
    Divide(root);
  });
}

void Standings::SumUsable(Entry& entry, const Resources& capacity) {
  const Standing& standing = *entry.standing;
  const bool cordoned = view_.state.CordonOnQueue(standing.key.queue) != nullptr;
  entry.shares.demanded = standing.wanted.ShareWith(standing.used, capacity);
  entry.shares.actual = DominantShare(standing.used, capacity);
  entry.shares.usable =
      UsableShare(standing.used, cordoned ? Wanted() : standing.wanted, standing.quotas, capacity);
  double below = 0;
  for (Entry* child : entry.children) {
    SumUsable(*child, capacity);
    below += child->shares.usable;
  }
  if (standing.key.kind == ShareKind::kQueue)
    entry.shares.usable = std::min(entry.shares.usable, below);
}

void Standings::Divide(Entry& entry) {
  std::vector<Claimant> claimants;
  claimants.reserve(entry.children.size());
  for (Entry* child : entry.children)
    claimants.push_back({child->standing->weight, child->shares.usable, &child->shares.fair});
  DivideShare(entry.shares.fair, claimants);
  const auto weight = [](const Entry* child) {
    return child->shares.demanded > 0 ? child->standing->weight : 0;
  };
  double total = 0;
  for (const Entry* child : entry.children) total += weight(child);
  for (Entry* child : entry.children) {
    child->shares.by_weight = total > 0 ? entry.shares.by_weight * weight(child) / total : 0;
    Divide(*child);
  }
}

v1::ShareStatus Standings::Of(const std::string& pool, const std::string& queue,
                              const std::string& user) const {
  v1::ShareStatus status;
  status.set_pool(pool);
  status.set_queue(queue);
  status.set_user(user);
  const Shares shares =
      SharesOf({pool, queue, user.empty() ? ShareKind::kQueue : ShareKind::kUser, user});
  status.set_share(shares.actual);
  status.set_fair_share(shares.fair);
  return status;
}

std::vector<std::string> Standings::PoolsOf(const std::string& queue) const {
  std::vector<std::string> pools;
  view_.outlook.pools.ForEach([&](const auto& pool) {
    const auto entry = entries_.find({pool->name, queue, ShareKind::kQueue});
    if (entry == entries_.end()) return;
    const Standing& standing = *entry->second.standing;
    if (standing.wanted.count() > 0 || standing.used != Resources()) pools.push_back(pool->name);
  });
  return pools;
}

Standings::Shares Standings::SharesOf(const Standing::Key& key) const {
  const auto entry = entries_.find(key);
  return entry == entries_.end() ? Shares() : entry->second.shares;
}

}  // namespace berth
