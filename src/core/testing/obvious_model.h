// For tests: a slow, simple reference implementation of placement on free resources, to compare the
// scheduler with. It caches nothing, and looks at every job and every node for each answer.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/view.h"

namespace berth {

// The node's resources that are not used by its runs, or by those on other nodes of its machine.
Available ObviousAvailable(const State& state, const Node& node);
// What the runs in and below one node of the share tree hold, not counting terminating runs.
Resources ObviousUse(const State& state, const ShareKey& share);
// Whether the job stays within its quotas if it starts on the node. If the pool's `capacity` is
// null, the quotas that are fractions of it are ignored. `size` and `floating` are for so many
// `jobs`.
bool IsWithinLimits(const State& state, const Policy& policy, const Job& job, const Node& node,
                    const Resources& size, const Resources& floating, const Resources* capacity,
                    int64_t jobs = 1);

// Whether operators' windows let the job start on the node. A job that needs a prediction for that
// is taken to have a short one if `trusts_prediction`, and otherwise a long one.
bool IsOpenToJob(const State& state, const Job& job, const Node& node, Time now,
                 bool trusts_prediction);

class ObviousModel {
 public:
  // From `view` it reads only which nodes are connected, past use, and what the scheduler withholds
  // for other work: reservations, claims, grants and quotas. `state` may be a little older than the
  // view.
  ObviousModel(const State& state, const View& view) : state_(state), view_(view) {}

  // Whether the job could start now, or its gang if all members of that are equal.
  bool CanStart(const Job& job) const;
  // A job that comes before this one in fair order and could start in the pool, if there is one.
  // Preemption is not considered.
  std::optional<JobId> FindOvertaken(const Job& job, const std::string& pool) const;
  // Of the nodes without GPUs where the job fits, the one with the fewest CPUs left, and then the
  // least memory.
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
