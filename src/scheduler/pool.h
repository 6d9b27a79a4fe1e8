// Everything that the scheduler keeps for one pool.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "scheduler/backlog/pool_shape.h"
#include "scheduler/backlog/room_cache.h"
#include "scheduler/fairshare/share_node.h"
#include "scheduler/nodes/calendar.h"
#include "scheduler/nodes/node_indexes.h"

namespace berth::scheduler {

// A multiset of urgencies. Add counts one in (1) or out (-1).
class Urgencies {
 public:
  void Add(int32_t urgency, int sign) {
    const auto entry = counts_.try_emplace(urgency).first;
    entry->second += sign;
    if (entry->second == 0) counts_.erase(entry);
  }
  bool empty() const { return counts_.empty(); }
  int32_t least() const { return empty() ? INT32_MAX : counts_.begin()->first; }
  int32_t most() const { return empty() ? INT32_MIN : counts_.rbegin()->first; }

 private:
  absl::btree_map<int32_t, int64_t> counts_;
};

// A backfill reservation: resources that are kept for a waiting job, so that smaller jobs cannot
// starve it. Each of its nodes has a NodeReservation.
struct Reservation : ReservationInfo {
  ShareNode* account = nullptr;
  JobOrderKey key;
  LaneHead head;
  Time made;
  bool within_share = false;  // The account was below its fair share when it reserved.
  bool out_of_turn = false;   // It was not, and fair order would not have given it a reservation.
  std::vector<NodeState*> nodes;
  // The job may use resources that others of its shape may not, so it has its own record.
  std::optional<FitFailure> failure;
  // A reservation that is costly to plan is not planned again before this time.
  SteadyTime replan_after;
  bool needs_replan = false;
};

// A pool never moves, because nodes and shares point to it.
struct Pool {
  // After a long search for victims has failed, the job does not search again until this time has
  // passed and the pool has changed.
  struct Backoff {
    SteadyTime until;
    uint64_t changes = 0;
  };

  uint64_t Tick() { return ++clock; }
  // Something has changed that may let a job start.
  void MarkDirty() {
    dirty = true;
    ++changes;
  }
  void WakeAt(SteadyTime time) { wake_at = std::min(wake_at.value_or(time), time); }

  std::string name;
  size_t index = 0;
  const Calendar* calendar = nullptr;  // The cluster's.
  Resources capacity;  // Of the nodes that are connected or have runs, cordoned or not.
  Resources floating;
  uint64_t config_version = 1;  // Rises with each change to nodes, limits, cordons or windows.
  uint64_t quotas_version = 0;  // The config_version for which the quotas were last scaled.

  NodeIndexes indexes;
  RoomCache rooms;
  ShareNode root;
  std::optional<Time> past_use_at;  // See RefreshPastUse. Nothing if that is due at once.

  std::vector<std::unique_ptr<Reservation>> reservations;
  uint64_t nodes_unreserved = 0;
  // The runs with a time limit or a prediction, by when they were first expected to end.
  absl::btree_set<std::tuple<Time, JobId, NodeState*>> endings;
  // How many nodes and runs the planning of new reservations may still visit, as of that time.
  int64_t planning_budget = 0;
  std::optional<SteadyTime> planning_budget_at;

  Urgencies shape_urgencies;   // Of the shapes that could fit in the pool.
  Urgencies victim_urgencies;  // Of all preemptible runs and grants.
  int64_t evicted = 0;         // Runs that are terminating because they were preempted.
  int64_t yielding = 0;        // Offers that any job may take over.
  absl::btree_map<NodeId, int32_t> gpu_borrowers;  // See Tenancy::borrows_from_gpus.
  absl::flat_hash_map<JobId, Backoff> preemption_backoffs;
  absl::btree_map<JobId, DeferredPreemption> deferred_preemptions;

  // A logical clock. It tells whether a cached result is older than a change that affects it.
  uint64_t clock = 0;
  // When a pass last began after nodes were freed, and after config_version had risen.
  uint64_t freed_at = 0;
  uint64_t reconfigured_at = 0;

  // What makes a pass due.
  bool dirty = false;
  bool revisit = false;  // The last pass was cut short.
  std::optional<SteadyTime> wake_at;
  bool has_rate_limited = false;  // Whether an account may be marked as rate-limited.
  uint64_t changes = 0;           // Calls of MarkDirty.

  // What has changed since the last snapshot.
  std::vector<ShareNode*> changed_shares;
  absl::btree_set<NodeId> changed_nodes;
  bool changed = true;  // Anything in its PoolSnapshot.
};

}  // namespace berth::scheduler
