// When a job may start on a node that has operators' reservations or maintenance windows.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "model/jobs/run_times.h"
#include "model/window_rules.h"
#include "scheduler/feasibility/refusal.h"
#include "scheduler/feasibility/shape.h"

namespace berth {

// The windows of one node, in order of time. They do not overlap.
using Windows = std::vector<std::shared_ptr<const Window>>;

// The `value` of a reason that names a maintenance window.
inline constexpr std::string_view kMaintenanceValue = "maintenance";

// The window that is in force at `time`, or else the next one. Null if there is neither, or no
// list.
const Window* WindowFrom(const Windows* windows, Time time);

// A job may start ahead of a window if
// - its time limit ends by the window's start, or
// - it has no limit, can be queued again, and is expected to end before the window would stop it,
// or
// - it is preemptible and can be queued again, and the window would not stop it yet.
// Inside a window only the jobs of that reservation start, and they start nowhere else.
//
// Wherever a method takes a node's windows, null stands for none.
struct WindowAccess {
  static WindowAccess Of(const Window* own, const Shape& shape, const Prediction& prediction);
  // For the shortest job that the shape could have. What this rules out is closed to all of them.
  static WindowAccess OfShortest(const Window* own, const Shape& shape);

  // Why the job may not start on the node at `time`. Empty if it may.
  Refusal Check(const Windows* windows, Time time) const;
  bool Allows(const Windows* windows, Time time) const {
    return (windows == nullptr && own == nullptr) || !Check(windows, time);
  }
  // Until when it may start there without a break, given that it may at `time`.
  Time LastStart(const Windows* windows, Time time) const;
  // The first moment from `time` on at which it may start there.
  Time FirstStart(const Windows* windows, Time time) const;

  // The last moment at which it may start ahead of the window. Time::min() if there is none.
  Time LastStartBefore(const Window& window) const;
  // It needs at least so long before a window's start. Duration::max() if no time is enough.
  Duration LeastTime() const;

  const Window* own = nullptr;  // See FindOwnWindow.
  Duration limit{};             // Zero for none.
  // Set if the job may start although the window might stop it: how long it is expected to run.
  std::optional<Duration> expected;
  // It must outlive this. Null for a front end's demand, which has until Window::stop_from.
  const Shape* shape = nullptr;
  bool rests_on_prediction = false;
};

}  // namespace berth
