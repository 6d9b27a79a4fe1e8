#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "scheduler/pool.h"

namespace berth::scheduler {

// Allows so many starts a second. A gang may overdraw it, so that none is too large to start.
class TokenBucket {
 public:
  void SetLimit(const v1::RateLimit& limit);
  // When the next start is allowed, if not now.
  std::optional<SteadyTime> Delay(SteadyTime now) {
    return per_second_ == 0 ? std::nullopt : Refill(now);
  }
  void Take(int64_t starts) { tokens_ -= per_second_ > 0 ? static_cast<double>(starts) : 0; }

 private:
  std::optional<SteadyTime> Refill(SteadyTime now);

  double per_second_ = 0;  // No limit.
  double burst_ = 0;
  double tokens_ = 0;
  SteadyTime filled_at_;
};

// Who waits and is charged as one: a queue's users together, or one of them.
struct Party {
  uint64_t id = 0;
  KnownQueue* queue = nullptr;
  std::optional<std::string> user;
  std::vector<Share*> accounts;  // By the index of the pool; null until needed.
};

struct KnownQueue {
  std::shared_ptr<const v1::Queue> settings;
  KnownQueue* parent = nullptr;
  bool cordoned = false;  // It, or a queue above it.
  TokenBucket rate;
  Party everyone;
  std::map<std::string, Party> users;
  std::vector<Share*> shares;  // By the index of the pool; null until needed.
};

// Takes them from the server's bucket, and from those of the queue and the queues above it.
void CountStarts(TokenBucket& of_server, KnownQueue& queue, int64_t starts);

// The queues, and their shares in each pool.
class Accounts {
 public:
  KnownQueue* Find(const std::string& name);
  // Its parent must be known. The caller counts the usage of its quotas afresh.
  KnownQueue& Set(const std::shared_ptr<const v1::Queue>& settings);
  // Nothing may wait or run in it, and the outlook must have been told of its shares.
  void Erase(const std::string& name);

  // Calls `visit(KnownQueue&)`, in no order.
  template <class Visit>
  void ForEachQueue(Visit visit) {
    for (auto& [name, queue] : queues_) visit(*queue);
  }

  Party& PartyOf(const Template& shared);
  static Share& AccountOf(Party& party, Pool& pool) {
    const bool known = pool.index < party.accounts.size() && party.accounts[pool.index] != nullptr;
    return known ? *party.accounts[pool.index] : OpenAccount(party, pool);
  }

 private:
  static Share& OpenAccount(Party& party, Pool& pool);

  StringMap<std::unique_ptr<KnownQueue>> queues_;
  uint64_t parties_ = 0;
};

}  // namespace berth::scheduler
