// The scheduler's clock, and the moments at which operators' windows change what may start.
#pragma once

#include <absl/container/btree_set.h>

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "scheduler/feasibility/window_access.h"

namespace berth::scheduler {

// The state must outlive it.
class Calendar {
 public:
  explicit Calendar(const State& state) : state_(state) {}

  void SetTime(Time now) { now_ = now; }
  Time now() const { return now_; }
  const State& state() const { return state_; }
  bool empty() const { return state_.windows.empty(); }

  // Notes when the window begins to stop runs, and when it starts.
  void Add(const std::shared_ptr<const Window>& window) {
    changes_.emplace(window->stop_from, window->record.name());
    changes_.emplace(window->start, window->record.name());
  }
  void Remove(const Window& window) {
    changes_.erase({window.stop_from, window.record.name()});
    changes_.erase({window.start, window.record.name()});
  }

  std::optional<Time> NextChange() const {
    return changes_.empty() ? std::nullopt : std::optional(changes_.begin()->first);
  }
  // A window for which one of those moments has come, once for each. Null if there is none.
  const Window* TakeDue() {
    if (changes_.empty() || changes_.begin()->first > now_) return nullptr;
    return state_.windows.Find(changes_.extract(changes_.begin()).value().second)->get();
  }

 private:
  const State& state_;
  Time now_;
  absl::btree_set<std::pair<Time, std::string>> changes_;  // With the windows' names.
};

}  // namespace berth::scheduler
