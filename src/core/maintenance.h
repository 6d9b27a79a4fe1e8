#pragma once

#include <absl/container/btree_set.h>

#include <optional>

#include "core/agents.h"
#include "core/recorder.h"

namespace berth {

// Does what the cordons of nodes say when their time comes, and takes out a node on which job after
// job fails while the others of its pool work. Runs of failures are soft state.
class Maintenance {
 public:
  Maintenance(Recorder& recorder, Agents& agents, const Policy& policy);

  // In order, and some time after it was applied.
  void Hear(const stored::Event& event);
  void Act();
  std::optional<Time> NextDeadline() const;

 private:
  // Since the node's last success.
  struct Streak {
    enum class Latest : uint8_t { kUnknown, kSuccess, kFailure };

    Latest latest = Latest::kUnknown;
    int64_t failures = 0;
    absl::InlinedVector<uint64_t, 3> numbers;  // The first few that differ.
  };

  void Expect(const v1::Cordon& cordon);
  void HearEnd(const stored::JobEvent& event);
  bool IsToBlame(const Node& node, const Streak& streak) const;
  void TakeOut(const Node& node, const stored::JobEvent& last);
  void Drain(const v1::Cordon& cordon);

  Recorder& recorder_;
  Agents& agents_;
  const Policy& policy_;
  std::vector<Streak> streaks_;  // By node.
  // With the node's name. Its cordon may have changed since.
  absl::btree_set<std::pair<Time, std::string>> deadlines_;
};

}  // namespace berth
