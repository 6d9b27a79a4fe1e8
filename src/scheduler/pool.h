// Everything that the scheduler keeps for one pool.
#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "scheduler/backlog/fit_cache.h"
#include "scheduler/fairshare/share_node.h"
#include "scheduler/nodes/node_indexes.h"

namespace berth::scheduler {

// A backfill reservation: resources that are kept for an account's head job, so that smaller jobs
// cannot starve it. Each of its nodes has a NodeReservation.
struct Reservation : ReservationInfo {
  ShareNode* account = nullptr;
  JobOrderKey key;
  LaneHead head;
  Time made;
  bool within_share = false;  // The account was below its fair share when it reserved.
  std::vector<NodeState*> nodes;
  // NodeIndexes::freed_count when the job last did not fit. It is not tried again until that rises.
  std::optional<uint64_t> failed_at;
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
  Resources capacity;  // Of the nodes that are connected or have runs, cordoned or not.
  Resources floating;
  uint64_t config_version = 1;  // Rises with each change to nodes, limits or cordons.
  uint64_t quotas_version = 0;  // The config_version for which the quotas were last scaled.

  NodeIndexes indexes;
  FitCache fit_cache;
  ShareNode root;

  std::vector<std::unique_ptr<Reservation>> reservations;
  absl::btree_set<std::tuple<Time, JobId, NodeState*>> endings;  // Of the runs with a time limit.

  Urgencies victim_urgencies;  // Of all preemptible runs and grants.
  int64_t evicted = 0;         // Runs that are terminating because they were preempted.
  int64_t yielding = 0;        // Offers that any job may take over.
  absl::flat_hash_map<JobId, Backoff> preemption_backoffs;

  // A logical clock. It tells whether a cached result is older than a change that affects it.
  uint64_t clock = 0;
  uint64_t opened_at = 0;    // When the FitCache last opened a shape.
  uint64_t released_at = 0;  // When a reservation last ended, or config_version rose.
  // A job fitted only on nodes where its default memory would exceed a quota. Its shape stays open,
  // so the next freed node has to restart backfill although it opens no shape.
  bool quota_rules_out_nodes = false;

  // What makes a pass due.
  bool dirty = false;
  bool revisit = false;  // The last pass was cut short.
  std::optional<SteadyTime> wake_at;
  uint64_t changes = 0;  // Calls of MarkDirty.

  // What has changed since the last snapshot.
  std::vector<ShareNode*> changed_shares;
  absl::btree_set<NodeId> changed_nodes;
  bool changed = true;  // The pool's capacity or its reservations.
};

}  // namespace berth::scheduler
