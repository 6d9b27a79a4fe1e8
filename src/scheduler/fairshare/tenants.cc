#include "scheduler/fairshare/tenants.h"

#include <algorithm>
#include <cmath>

#include "model/validation/names.h"
#include "scheduler/fairshare/share_quotas.h"

namespace berth::scheduler {
namespace {

ShareNode*& SlotFor(std::vector<ShareNode*>& shares, const Pool& pool) {
  shares.resize(std::max(shares.size(), pool.index + 1));
  return shares[pool.index];
}

ShareNode& AddChild(ShareNode& parent, ShareKind kind, QueueState& queue) {
  ShareNode& child = *parent.children.emplace_back(std::make_unique<ShareNode>());
  child.pool = parent.pool;
  child.parent = &parent;
  child.queue = &queue;
  child.kind = kind;
  child.depth = parent.depth + 1;
  return child;
}

void Configure(ShareNode& share) {
  share.weight = share.queue->settings->weight();
  SetQuotas(share);
  MarkChanged(share);
  ++share.pool->config_version;
  share.pool->MarkDirty();
}

ShareNode& ShareOf(QueueState& queue, Pool& pool) {
  if (ShareNode* existing = SlotFor(queue.shares, pool)) return *existing;
  ShareNode& parent = queue.parent != nullptr ? ShareOf(*queue.parent, pool) : pool.root;
  ShareNode& share = AddChild(parent, ShareKind::kQueue, queue);
  queue.shares[pool.index] = &share;
  Configure(share);
  return share;
}

}  // namespace

void CountStarts(TokenBucket& of_server, QueueState& queue, int64_t starts) {
  of_server.Take(starts);
  for (QueueState* above = &queue; above != nullptr; above = above->parent)
    above->rate.Take(starts);
}

QueueState* Tenants::Find(const std::string& name) {
  const auto found = queues_.find(name);
  return found == queues_.end() ? nullptr : found->second.get();
}

QueueState& Tenants::Set(const std::shared_ptr<const v1::Queue>& settings) {
  QueueState* queue = Find(settings->name());
  if (queue == nullptr) {
    queue = (queues_[settings->name()] = std::make_unique<QueueState>()).get();
    queue->parent = Find(std::string(ParentQueue(settings->name())));
    queue->cordoned = queue->parent != nullptr && queue->parent->cordoned;
    queue->everyone = {.id = ++last_tenant_id_, .queue = queue};
  }
  queue->settings = settings;
  queue->rate.SetLimit(settings->rate_limit());
  for (ShareNode* share : queue->shares) {
    if (share != nullptr) Configure(*share);
  }
  return *queue;
}

void Tenants::Erase(const std::string& name) {
  for (ShareNode* share : Find(name)->shares) {
    if (share == nullptr) continue;
    std::erase_if(share->parent->children, [&](const auto& child) { return child.get() == share; });
  }
  queues_.erase(name);
}

Tenant& Tenants::TenantOf(const std::string& queue_name, const std::string& user) {
  QueueState& queue = *queues_.find(queue_name)->second;
  if (!queue.settings->fair_users()) return queue.everyone;
  const auto [entry, is_new] = queue.users.try_emplace(user);
  if (is_new) entry->second = {.id = ++last_tenant_id_, .queue = &queue, .user = user};
  return entry->second;
}

ShareNode& Tenants::OpenAccount(Tenant& tenant, Pool& pool) {
  QueueState& queue = *tenant.queue;
  ShareNode& account = tenant.user
                           ? AddChild(AccountOf(queue.everyone, pool), ShareKind::kUser, queue)
                           : AddChild(ShareOf(queue, pool), ShareKind::kOwnJobs, queue);
  account.user = tenant.user.value_or("");
  SlotFor(tenant.accounts, pool) = &account;
  return account;
}

}  // namespace berth::scheduler
