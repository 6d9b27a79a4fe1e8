// The queues and users that share the pools, and their links to the nodes of the share trees.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/strings.h"
#include "scheduler/fairshare/token_bucket.h"
#include "scheduler/pool.h"

namespace berth::scheduler {

// The unit that jobs are charged to: a whole queue, or one user of a queue with --fair-users or
// user limits. A tenant has one account in each pool where it has had work.
struct Tenant {
  uint64_t id = 0;
  QueueState* queue = nullptr;
  std::optional<std::string> user;
  std::vector<ShareNode*> accounts;  // By the index of the pool; null until needed.
  // Its lanes, and where Backlog::RevisePredictions goes on among them.
  std::vector<Lane*> lanes;
  size_t next_to_revise = 0;
  bool needs_revision = false;
};

// A queue as the scheduler keeps it.
struct QueueState {
  // Also true for the queue itself.
  bool IsUnder(const QueueState& ancestor) const;

  std::shared_ptr<const v1::Queue> settings;
  QueueState* parent = nullptr;
  bool cordoned = false;  // The queue or one of its ancestors has a cordon.
  TokenBucket rate;
  // The tenant of all its jobs, or with `by_user` one tenant for each user. That is set with
  // --fair-users, and if the queue or an ancestor has user limits.
  bool by_user = false;
  Tenant everyone;
  std::map<std::string, Tenant> users;
  std::vector<ShareNode*> shares;  // By the index of the pool; null until needed.
  std::map<std::string, std::vector<ShareNode*>> user_totals;  // By user, and then as `shares`.
};

// Charges job starts to the rate limits of the server, the queue and the queue's ancestors.
void CountStarts(TokenBucket& of_server, QueueState& queue, int64_t starts);

// Owns the queues and their tenants, and adds their nodes to a pool's share tree on first use.
class Tenants {
 public:
  // Null if there is no such queue.
  QueueState* Find(const std::string& name);
  // Adds or updates a queue, whose parent must have been added. An update resets the usage of the
  // queue's quotas, so it must be made through Cluster::UpdateQueue.
  QueueState& Set(const std::shared_ptr<const v1::Queue>& settings);
  // The existing queues whose jobs would go to other tenants if a queue got these settings.
  std::set<std::string> RegroupedBy(const v1::Queue& settings) const;
  // The queue must have no waiting or running work. Call SnapshotPublisher::ForgetQueue first.
  void Erase(const std::string& name);

  // Calls `visit(QueueState&)`, in no order.
  template <class Visit>
  void ForEachQueue(Visit visit) {
    for (auto& [name, queue] : queues_) visit(*queue);
  }

  // These create the tenant or the account if need be. The queue must exist.
  Tenant& TenantOf(const Template& shared) { return TenantOf(shared.queue, shared.user()); }
  Tenant& TenantOf(const std::string& queue_name, const std::string& user);
  static ShareNode& AccountOf(Tenant& tenant, Pool& pool) {
    const bool exists =
        pool.index < tenant.accounts.size() && tenant.accounts[pool.index] != nullptr;
    return exists ? *tenant.accounts[pool.index] : OpenAccount(tenant, pool);
  }

 private:
  static ShareNode& OpenAccount(Tenant& tenant, Pool& pool);

  StringMap<std::unique_ptr<QueueState>> queues_;
  uint64_t last_tenant_id_ = 0;
};

}  // namespace berth::scheduler
