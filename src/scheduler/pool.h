#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "scheduler/free_room.h"
#include "scheduler/prospects.h"
#include "scheduler/share.h"

namespace berth::scheduler {

// Room promised to a job whose turn has come. Each of its nodes has a Hold.
struct Reservation {
  Share* account = nullptr;
  Turn turn;
  Waiting waiting;
  Time made;
  bool within_share = false;  // Its account was below its fair share then.

  std::vector<Site*> sites;
  Time time;                         // That of its holds.
  std::optional<uint64_t> tried_at;  // After so many growths it did not fit.
};

// All that the scheduler keeps for one pool. It stays where it is.
struct Pool {
  // A long search for victims that failed, which is not repeated for a while.
  struct Pause {
    SteadyTime until;
    uint64_t disturbances = 0;
  };

  uint64_t Tick() { return ++clock; }
  // Something has changed that a pass has to look at.
  void Disturb() {
    dirty = true;
    ++disturbances;
  }
  void WakeAt(SteadyTime time) { wake_at = std::min(wake_at.value_or(time), time); }

  std::string name;
  size_t index = 0;
  Resources capacity;  // Of the nodes that are connected or have runs, cordoned or not.
  Resources floating;
  uint64_t layout = 1;  // Rises with each change to nodes, limits or cordons.

  FreeRoom room;
  Prospects prospects;
  Share root;
  std::vector<std::unique_ptr<Reservation>> reservations;
  absl::btree_set<std::tuple<Time, JobId, Site*>> endings;  // Of the runs with a time limit.
  Urgencies victim_urgencies;
  int64_t evicted = 0;   // Runs that are leaving because they were preempted.
  int64_t yielding = 0;  // Offers.
  absl::flat_hash_map<JobId, Pause> pauses;

  uint64_t clock = 0;        // Only orders what happens in the pool.
  uint64_t opened_at = 0;    // When a prospect was last opened.
  uint64_t released_at = 0;  // When a reservation last ended, or the layout changed.
  uint64_t limits_for = 0;   // The layout that the quotas' amounts follow.
  uint64_t disturbances = 0;
  bool open_one_needs_room =
      false;  // Work of an open shape fits only nodes that a limit rules out.
  bool dirty = false;
  bool revisit = false;  // A pass is due although nothing has changed.
  std::optional<SteadyTime> wake_at;

  // What the outlook has not been told of.
  std::vector<Share*> changed_shares;
  absl::btree_set<NodeId> changed_sites;
  bool changed = true;
};

}  // namespace berth::scheduler
