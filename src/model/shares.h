// What is known about each node of a pool's share tree. The scheduler keeps these values and
// publishes them, and scheduler/fairshare/tree.h computes fair shares from them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/state.h"

namespace berth {

// The levels of the tree, from the root down. Queues nest. A queue's own jobs are a child beside
// its subqueues, and have a child for each user if the queue's users share equally or have limits.
//
// A queue with user limits also has a kUserTotal for each user, which has that user's quotas in the
// queue and its subqueues. It has no share, and is not among the queue's children.
enum class ShareKind : uint8_t { kPool, kQueue, kOwnJobs, kUser, kUserTotal };

// Whether the queue or one of its ancestors has limits for each user.
bool HasUserLimits(const State& state, std::string_view queue);

// Whose user limits count the jobs of an account's user. A Mesos framework has a share of its own,
// as "OWNER (NAME)", but starting more frameworks must not raise its owner's limits.
std::string_view LimitedUserOf(std::string_view user);

// Names a node of the tree.
struct ShareKey {
  // The leaf in which the job waits and runs, which is called its account.
  static ShareKey AccountOf(const State& state, const Job& job, const std::string& pool);

  // Must not be called for a root.
  ShareKey Parent() const;

  auto operator<=>(const ShareKey&) const = default;

  std::string pool;
  std::string queue;
  ShareKind kind = ShareKind::kPool;
  std::string user;
};

// What waiting work asks for in total. It uses floating point, because a million jobs that ask for
// much memory overflow any integer.
class PendingResources {
 public:
  // `times` is negative to subtract.
  void Add(const Resources& resources, int64_t times);
  // Counts demands for offers, which take all that they can get.
  void AddUnbounded(int64_t times) { unbounded_ += times; }
  // Counts jobs, with each member of a gang as one. Call this before Add.
  void AddJobs(int64_t jobs) { jobs_ += jobs; }

  // A gang counts as one.
  int64_t count() const { return count_; }
  bool is_unbounded() const { return unbounded_ > 0; }
  // Of a resource, or of kRunningJobs.
  double Amount(std::string_view resource) const;
  // The dominant share that the waiting work and `used` would have together.
  double ShareWith(const Resources& used, const Resources& capacity) const;
  // The same for only a part of the waiting work, from 0 to 1.
  double ShareOfPartWith(double part, const Resources& used, const Resources& capacity) const;

 private:
  int64_t count_ = 0;
  int64_t unbounded_ = 0;
  int64_t jobs_ = 0;
  double cpu_millis_ = 0;
  double memory_bytes_ = 0;
  double gpu_millis_ = 0;
  std::vector<std::pair<std::string, double>> named_;
};

// A limit on one resource, with its usage. scheduler/feasibility/quota.h has the rules.
struct Quota {
  std::string resource;
  std::string priority_class;      // Empty if it counts all classes.
  std::optional<double> fraction;  // Set if `amount` is this fraction of the pool.
  int64_t amount = 0;
  int64_t used_now = 0;
  int64_t used_later = 0;  // Once terminating runs have gone and claims have started.

  // `reserved` of it is kept for one blocked job, so that smaller jobs cannot starve that one.
  JobId reserved_for;
  int64_t reserved = 0;
  int32_t reserved_urgency = 0;
  int32_t reserved_priority = 0;

  // It counts all pools together. Each pool's tree has a copy of it, and the copies are kept equal.
  bool counts_all_pools = false;
  bool is_user_limit = false;
};

// The amounts are totals over a node of the tree and all below it.
struct ShareUsage {
  double weight = 1;
  Resources used;  // With claims and grants, and without terminating runs.
  Resources past;  // The AverageUse of ended and live runs, as of Pool::past_use_at.
  PendingResources pending;
  std::vector<Quota> quotas;
  bool rate_limited = false;  // Only set on an account.
  // False for the account of a user who has it only because of user limits. Such accounts hold
  // their parent's share together, and their jobs keep the order that they would have in one.
  bool has_own_share = true;
};

struct ShareStatus : ShareUsage {
  ShareKey key;
};

}  // namespace berth
