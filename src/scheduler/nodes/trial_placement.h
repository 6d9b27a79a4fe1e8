// Placing the members of a gang one by one, to see whether all of them fit.
#pragma once

#include <vector>

#include "scheduler/nodes/cluster.h"

namespace berth::scheduler {

// Each member takes its resources from the cluster, so that the next sees what is left. The
// destructor gives them all back. Only one trial may exist at a time.
class TrialPlacement {
 public:
  // Members that do not start `at_once` take their resources as a claim does.
  TrialPlacement(Cluster& cluster, const Topology& topology, bool at_once)
      : cluster_(cluster), max_per_node_(topology.max_per_node), at_once_(at_once) {}
  TrialPlacement(const TrialPlacement&) = delete;
  TrialPlacement& operator=(const TrialPlacement&) = delete;

  ~TrialPlacement() {
    for (const Assignment& assignment : assignments_) {
      assignment.node->trial_members = 0;
      assignment.node->is_trial_full = false;
      cluster_.CountTrial(assignment, at_once_, 1);
    }
  }

  void Take(const Assignment& assignment) {
    assignment.node->is_trial_full = ++assignment.node->trial_members >= max_per_node_;
    cluster_.CountTrial(assignment, at_once_, -1);
    assignments_.push_back(assignment);
  }

  const std::vector<Assignment>& assignments() const { return assignments_; }

 private:
  Cluster& cluster_;
  int64_t max_per_node_;
  bool at_once_;
  std::vector<Assignment> assignments_;
};

}  // namespace berth::scheduler
