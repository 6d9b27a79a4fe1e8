// Clears the nodes of reservations and maintenance windows in time, and ends the windows.
#pragma once

#include <absl/container/btree_set.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/nodes/agents.h"
#include "core/recorder.h"

namespace berth {

// Preempts each run at its StopTimeFor a window, and removes a window at its end or with its last
// node. Its state is rebuilt from the windows after a restart.
class WindowTimers {
 public:
  WindowTimers(Recorder& recorder, Agents& agents);

  // Must be called for each event in order. The state may already include later events.
  void OnEvent(const stored::Event& event);
  // Acts on the events, and on the deadlines that have passed.
  void Act();
  std::optional<Time> NextDeadline() const;

 private:
  void ReviewAllWindows();
  void ReviewWindow(const std::string& name);
  void ReviewRun(JobId id);

  Recorder& recorder_;
  Agents& agents_;
  // When to look at a window or a run next. Either may have changed or gone by then.
  absl::btree_set<std::pair<Time, std::string>> window_deadlines_;
  absl::btree_set<std::pair<Time, JobId>> run_deadlines_;
  // The windows that start within kLongestStop, or have started. While there are none, runs cost
  // nothing here.
  absl::btree_set<std::string> clearing_;
  std::vector<std::string> deleted_queues_;
};

}  // namespace berth
