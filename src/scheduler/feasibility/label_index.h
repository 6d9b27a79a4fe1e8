// Finds the few nodes that a job is pinned to, without a look at all the others.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "base/strings.h"
#include "model/state.h"

namespace berth {

// The nodes by the values of their labels. The first question about a label visits every node. The
// state must outlive the index, and Clear must be called when a node changes.
class LabelIndex {
 public:
  explicit LabelIndex(const State& state) : state_(state) {}

  // If the constraints confine a job to a few nodes, a sorted list that has all of those, and
  // perhaps more. Otherwise nothing.
  std::optional<std::vector<NodeId>> FewNodesFor(const v1::Constraints& constraints);
  void Clear() { by_key_.clear(); }

 private:
  // Adds the nodes on which the label may match. False if that would make them more than a few.
  bool AddMatching(const std::string& key, std::string_view value, std::vector<NodeId>& nodes);
  bool AddMatching(const v1::NodeTerm& term, std::vector<NodeId>& nodes);

  const State& state_;
  StringMap<absl::flat_hash_map<std::string_view, std::vector<NodeId>>> by_key_;
};

}  // namespace berth
