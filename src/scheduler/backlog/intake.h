// Puts queued jobs into the backlog, and takes them out again.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <optional>
#include <string>

#include "scheduler/backlog/claims.h"

namespace berth::scheduler {

// Keeps the backlog's lanes in step with the queued jobs. A gang is one entry, under the id of its
// first member, and is in the backlog only while all of its members are ready to start.
class JobIntake {
 public:
  JobIntake(const State& state, Backlog& backlog, Claims& claims)
      : state_(state), backlog_(backlog), claims_(claims) {}

  void Add(const Job& job);
  void Remove(const Job& job);
  // Call this when a member of the gang has changed. The gang leaves the backlog and loses its
  // claim, until AddReadyGangs finds it ready.
  void TouchGang(const std::string& key);
  // Adds the touched gangs that are ready to the backlog. It reads their members from the state, so
  // it must not be called while an event is being applied.
  // Gangs whose PreferenceDeadline has come are added anew, and then no longer insist.
  void AddReadyGangs(Time now);
  // The first such deadline.
  std::optional<Time> NextDeadline() const {
    return insisting_.empty() ? std::nullopt : std::optional(insisting_.begin()->first);
  }

  // Names the lane of the submission that is about to start or to get a claim. That saves a lookup,
  // and keeps the parts of a split record in their lane. The number 0 clears the hint.
  void SetLaneHint(uint64_t number, Lane* lane) { lane_hint_ = {number, lane}; }

 private:
  Lane* HintFor(const Job& job) const;

  const State& state_;
  Backlog& backlog_;
  Claims& claims_;
  absl::btree_map<std::string, std::pair<Lane*, LaneKey>> listed_gangs_;
  absl::btree_set<std::string> touched_gangs_;
  absl::btree_set<std::pair<Time, std::string>> insisting_;  // Listed gangs, by their deadlines.
  std::pair<uint64_t, Lane*> lane_hint_;
};

}  // namespace berth::scheduler
