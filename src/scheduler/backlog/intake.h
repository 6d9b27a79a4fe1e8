#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <string>

#include "scheduler/backlog/claims.h"

namespace berth::scheduler {

// Keeps the backlog's lanes in step with the queued jobs. A gang is one entry, under the id of its
// first member, and only while all of it waits.
class JobIntake {
 public:
  JobIntake(const State& state, Backlog& backlog, Claims& claims)
      : state_(state), backlog_(backlog), claims_(claims) {}

  void Add(const Job& job);
  void Remove(const Job& job);
  // Something else has happened to a member of this gang.
  void TouchGang(const std::string& key);
  // Lists the gangs that have become ready. No event may be half applied.
  void SettleGangs();

  // The job that a plan has just been made for, whose lane so need not be looked up.
  void Expect(uint64_t number, Lane* lane) { expected_ = {number, lane}; }

 private:
  Lane& LaneOf(const Job& job);

  const State& state_;
  Backlog& backlog_;
  Claims& claims_;
  absl::btree_map<std::string, std::pair<Lane*, Rank>> listed_gangs_;
  absl::btree_set<std::string> touched_gangs_;
  std::pair<uint64_t, Lane*> expected_;
};

}  // namespace berth::scheduler
