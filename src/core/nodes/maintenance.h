#pragma once

#include <absl/container/btree_set.h>

#include <optional>

#include "core/nodes/agents.h"
#include "core/recorder.h"

namespace berth {

// Does what the cordons of nodes say when their time comes.
class Maintenance {
 public:
  Maintenance(Recorder& recorder, Agents& agents);

  // In order, and some time after it was applied.
  void Hear(const stored::Event& event);
  void Act();
  std::optional<Time> NextDeadline() const;

 private:
  void Expect(const v1::Cordon& cordon);
  void Drain(const v1::Cordon& cordon);

  Recorder& recorder_;
  Agents& agents_;
  // With the node's name. Its cordon may have changed since.
  absl::btree_set<std::pair<Time, std::string>> deadlines_;
};

}  // namespace berth
