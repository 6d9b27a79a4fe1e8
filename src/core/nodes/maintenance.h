// Carries out drains, and lifts temporary cordons.
#pragma once

#include <absl/container/btree_set.h>

#include <optional>

#include "core/nodes/agents.h"
#include "core/recorder.h"

namespace berth {

// Preempts a node's jobs at its cordon's drain time, and lifts a cordon at its lift time. Its state
// is rebuilt from the cordons after a restart.
class Maintenance {
 public:
  Maintenance(Recorder& recorder, Agents& agents);

  // Must be called for each event in order. The state may already include later events.
  void OnEvent(const stored::Event& event);
  // Acts on the deadlines that have passed.
  void Act();
  std::optional<Time> NextDeadline() const;

 private:
  void AddDeadlines(const v1::Cordon& cordon);
  void Drain(const v1::Cordon& cordon);

  Recorder& recorder_;
  Agents& agents_;
  // Each deadline with its node's name. The node's cordon may have changed since it was added.
  absl::btree_set<std::pair<Time, std::string>> deadlines_;
};

}  // namespace berth
