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
  auto& siblings = kind == ShareKind::kUserTotal ? parent.totals : parent.children;
  ShareNode& child = *siblings.emplace_back(std::make_unique<ShareNode>());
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
  for (const auto& total : share.totals) SetQuotas(*total);
  MarkChanged(share);
  ++share.pool->config_version;
  share.pool->MarkDirty();
}

ShareNode& ShareOf(QueueState& queue, Pool& pool) {
  if (ShareNode* existing = SlotFor(queue.shares, pool)) return *existing;
  ShareNode& parent = queue.parent != nullptr ? ShareOf(*queue.parent, pool) : pool.root;
  ShareNode& share = AddChild(parent, ShareKind::kQueue, queue);
  queue.shares[pool.index] = &share;
  share.in_pools = &queue.shares;
  Configure(share);
  CopyQuotasOfAllPools(share);
  return share;
}

ShareNode& TotalOf(QueueState& queue, const std::string& user, Pool& pool) {
  std::vector<ShareNode*>& in_pools = queue.user_totals[user];
  if (ShareNode* existing = SlotFor(in_pools, pool)) return *existing;
  ShareNode& total = AddChild(ShareOf(queue, pool), ShareKind::kUserTotal, queue);
  in_pools[pool.index] = &total;
  total.in_pools = &in_pools;
  total.user = user;
  SetQuotas(total);
  CopyQuotasOfAllPools(total);
  return total;
}

void ConfigureUser(ShareNode& account) {
  account.has_own_share = account.queue->settings->fair_users();
  account.user_totals.clear();
  for (QueueState* above = account.queue; above != nullptr; above = above->parent) {
    if (above->settings->user_limits().empty()) continue;
    ShareNode& total = TotalOf(*above, std::string(LimitedUserOf(account.user)), *account.pool);
    if (!total.quotas.empty()) account.user_totals.push_back(&total);
  }
  MarkChanged(account);
}

// Whether the queue has a tenant for each user, once the queue that `changed` names has those
// settings.
bool IsByUser(const QueueState& queue, const v1::Queue& changed) {
  for (const QueueState* above = &queue; above != nullptr; above = above->parent) {
    const v1::Queue& settings =
        above->settings->name() == changed.name() ? changed : *above->settings;
    if (!settings.user_limits().empty() || (above == &queue && settings.fair_users())) return true;
  }
  return false;
}

// Brings the queue and its users' accounts in line with a change to it or to an ancestor.
void ConfigureUsers(QueueState& queue) {
  queue.by_user = IsByUser(queue, *queue.settings);
  for (const auto& [user, tenant] : queue.users) {
    for (ShareNode* account : tenant.accounts) {
      if (account != nullptr) ConfigureUser(*account);
    }
  }
}

}  // namespace

bool QueueState::IsUnder(const QueueState& ancestor) const {
  const QueueState* above = this;
  while (above != nullptr && above != &ancestor) above = above->parent;
  return above != nullptr;
}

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
  const bool is_new = queue == nullptr;
  if (is_new) {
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
  if (is_new) {
    ConfigureUsers(*queue);
    return *queue;
  }
  // In order of name, because the order in which nodes are made must not depend on a hash.
  std::map<std::string_view, QueueState*> below;
  for (const auto& [name, other] : queues_) {
    if (other->IsUnder(*queue)) below[name] = other.get();
  }
  for (const auto& [name, other] : below) ConfigureUsers(*other);
  return *queue;
}

std::set<std::string> Tenants::RegroupedBy(const v1::Queue& settings) const {
  const QueueState& changed = *queues_.at(settings.name());
  std::set<std::string> names;
  for (const auto& [name, queue] : queues_) {
    if (queue->IsUnder(changed) && IsByUser(*queue, settings) != queue->by_user) names.insert(name);
  }
  return names;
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
  if (!queue.by_user) return queue.everyone;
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
  if (tenant.user) ConfigureUser(account);
  return account;
}

}  // namespace berth::scheduler
