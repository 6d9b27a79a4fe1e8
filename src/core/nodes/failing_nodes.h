#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>

#include "core/recorder.h"
#include "model/policy.h"

namespace berth {

// Finds the nodes that fail jobs in a way that only exit codes show, as a broken GPU does.
//
// An exit code alone cannot tell a broken node from a broken job. But the members of an array are
// alike, so one that fails again and again on one node while it succeeds on another keeps off that
// node. This affects nobody else. A node is cordoned only when the arrays of several users have
// left it, and no job has succeeded there since the first did. Its state is soft.
class FailingNodes {
 public:
  FailingNodes(Recorder& recorder, const Policy& policy) : recorder_(recorder), policy_(policy) {}

  // In order, and some time after it was applied.
  void Hear(const stored::JobEvent& event);

 private:
  // Of an array, from its first failure on.
  struct Streaks {
    absl::btree_map<std::string, int64_t> failures;  // By node, since the last success there.
    std::string last_success;                        // Its node.
    int64_t nodes_left = 0;
  };

  void HearEnd(const stored::JobEvent& event);
  // `owner` is the array's.
  void Leave(uint64_t number, const std::string& owner, const std::string& name, Streaks& streaks);
  void TakeOut(const Node& node);

  Recorder& recorder_;
  const Policy& policy_;
  absl::flat_hash_map<uint64_t, Streaks> arrays_;
  // By node: whose arrays have left it since the last success there.
  absl::flat_hash_map<std::string, absl::btree_set<std::string>> left_by_;
};

}  // namespace berth
