#pragma once

#include <array>
#include <string>
#include <vector>

#include "model/view.h"
#include "scheduler/nodes/cluster.h"

namespace berth::scheduler {

// Keeps the outlook, at a cost that follows what has changed since it was last asked for.
class SnapshotPublisher {
 public:
  SnapshotPublisher(Cluster& cluster, std::shared_ptr<const Policy> policy)
      : cluster_(cluster), snapshot_{.policy = std::move(policy)} {}

  // A round lasts from a pass on an idle scheduler until it has nothing more to do.
  void NotePass(const Pool& pool, Now now);
  void EndRound() { in_round_ = false; }
  // Times the latest round, unless it had already ended before the last call.
  void SetTime(Now now);
  void NoteStart(const ShareNode& account, const Assignment& assignment, int32_t urgency,
                 JobId job);
  void NoteEviction(const NodeState& node, const Tenancy& tenancy);

  // Its shares must still exist.
  void ForgetQueue(const QueueState& queue);

  const SchedulerSnapshot& Publish(bool has_demands);

 private:
  struct Entry {
    std::pair<Scope, std::string> key;
    Activity activity;
    bool changed = false;
    StringMap<std::unique_ptr<Entry>> queues;  // Of an executor.
  };

  // Returns the tally of the queue on the executor.
  template <class Update>
  RoundStats& Note(const ShareNode& account, const NodeState& node, Update update);
  RoundStats& StatsOf(Entry& entry);

  void PublishPool(Pool& pool);

  Cluster& cluster_;
  SchedulerSnapshot snapshot_;
  RoundStats round_;
  SteadyTime round_start_;
  bool in_round_ = false;
  bool timing_ = false;
  std::vector<Entry*> in_this_round_;
  std::vector<RoundStats> latest_;                            // By the index of the pool.
  std::array<StringMap<std::unique_ptr<Entry>>, 3> entries_;  // By scope.
  std::vector<Entry*> changed_;
};

}  // namespace berth::scheduler
