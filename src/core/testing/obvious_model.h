// For tests: the policy for free room, done slowly and obviously. It keeps nothing, and looks at
// every job and every node for each answer.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/view.h"

namespace berth {

// What the runs on a node, and on the other nodes of its machine, leave of it.
Available ObviousAvailable(const State& state, const Node& node);
// What the runs below one share hold, without those that are leaving.
Resources ObviousUse(const State& state, const ShareKey& share);
// Without a `capacity`, limits that are fractions are passed over.
bool IsWithinLimits(const State& state, const Policy& policy, const Job& job, const Node& node,
                    const Resources& size, const Resources& floating, const Resources* capacity);

class ObviousModel {
 public:
  // It takes from `view` only who is connected, and what the scheduler says that it holds back for
  // others: reserved, claimed and granted room, and quotas. `state` may be a little older.
  ObviousModel(const State& state, const View& view) : state_(state), view_(view) {}

  // The job, or its gang if that is of equal members.
  bool CanStart(const Job& job) const;
  // Whose turn comes before this job's, and could start in its pool. It knows nothing of
  // preemption.
  std::optional<JobId> FindOvertaken(const Job& job, const std::string& pool) const;
  // The node without GPUs that has room and the fewest CPUs left, then the least memory.
  std::optional<NodeId> BestFit(const Job& job, const std::string& pool) const;

 private:
  bool CanStartIn(const Job& job, const std::string& pool) const;
  int64_t CountFitting(const Job& job, const Node& node) const;
  bool IsHeldBack(const Job& job, const std::string& pool) const;
  bool GoesFirst(const Job& one, const Job& other, const std::string& pool) const;
  Resources Capacity(const std::string& pool) const;

  const State& state_;
  const View& view_;
};

}  // namespace berth
