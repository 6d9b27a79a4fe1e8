#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/strings.h"
#include "scheduler/fairshare/token_bucket.h"
#include "scheduler/pool.h"

namespace berth::scheduler {

// Who waits and is charged as one: a queue's users together, or one of them.
struct Tenant {
  uint64_t id = 0;
  QueueState* queue = nullptr;
  std::optional<std::string> user;
  std::vector<ShareNode*> accounts;  // By the index of the pool; null until needed.
};

struct QueueState {
  std::shared_ptr<const v1::Queue> settings;
  QueueState* parent = nullptr;
  bool cordoned = false;  // It, or a queue above it.
  TokenBucket rate;
  Tenant everyone;
  std::map<std::string, Tenant> users;
  std::vector<ShareNode*> shares;  // By the index of the pool; null until needed.
};

// Takes them from the server's bucket, and from those of the queue and the queues above it.
void CountStarts(TokenBucket& of_server, QueueState& queue, int64_t starts);

// The queues, and their shares in each pool.
class Tenants {
 public:
  QueueState* Find(const std::string& name);
  // Its parent must be known. The caller counts the usage of its quotas afresh.
  QueueState& Set(const std::shared_ptr<const v1::Queue>& settings);
  // Nothing may wait or run in it, and the outlook must have been told of its shares.
  void Erase(const std::string& name);

  // Calls `visit(QueueState&)`, in no order.
  template <class Visit>
  void ForEachQueue(Visit visit) {
    for (auto& [name, queue] : queues_) visit(*queue);
  }

  Tenant& TenantOf(const Template& shared);
  static ShareNode& AccountOf(Tenant& tenant, Pool& pool) {
    const bool known =
        pool.index < tenant.accounts.size() && tenant.accounts[pool.index] != nullptr;
    return known ? *tenant.accounts[pool.index] : OpenAccount(tenant, pool);
  }

 private:
  static ShareNode& OpenAccount(Tenant& tenant, Pool& pool);

  StringMap<std::unique_ptr<QueueState>> queues_;
  uint64_t last_tenant_id_ = 0;
};

}  // namespace berth::scheduler
