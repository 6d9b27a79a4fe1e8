// Detects nodes on which jobs keep failing.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>

#include "core/recorder.h"
#include "model/policy.h"

namespace berth {

// Some faults of a node, such as a broken GPU, show only in the exit codes of its jobs.
//
// One exit code cannot tell a broken node from a broken job, but the members of an array are alike.
// So an array that fails Policy::node_failures times in a row on one node, while it succeeds on
// another, avoids that node from then on. This affects no other job. The node is cordoned for a
// while only once the arrays of three users have come to avoid it, with no job succeeding there in
// between.
//
// Its state is soft, and is lost in a restart.
class FailingNodes {
 public:
  FailingNodes(Recorder& recorder, const Policy& policy) : recorder_(recorder), policy_(policy) {}

  // Must be called for each event in order. The state may already include later events.
  void OnEvent(const stored::JobEvent& event);

 private:
  // What is known of one array, from its first failure on.
  struct Streaks {
    absl::btree_map<std::string, int64_t> failures;  // By node, since the last success there.
    std::string last_success;                        // The node of the array's latest success.
    int64_t nodes_avoided = 0;
  };

  void OnRunEnded(const stored::JobEvent& event);
  // Makes array `number`, which belongs to `owner`, avoid the node `name`.
  void AvoidNode(uint64_t number, const std::string& owner, const std::string& name,
                 Streaks& streaks);
  void CordonNode(const Node& node);

  Recorder& recorder_;
  const Policy& policy_;
  absl::flat_hash_map<uint64_t, Streaks> arrays_;
  // For each node, the users whose arrays have come to avoid it since the last success there.
  absl::flat_hash_map<std::string, absl::btree_set<std::string>> avoided_by_;
};

}  // namespace berth
