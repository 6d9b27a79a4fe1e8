#include "scheduler/feasibility/window_access.h"

#include <algorithm>

#include "scheduler/feasibility/timeline.h"

namespace berth {
namespace {

constexpr Duration kInstant(1);

Refusal RefusalBy(v1::ReasonCode code, const Window& window) {
  return {code, window.record.name(), window.IsMaintenance() ? kMaintenanceValue : ""};
}

// When the window would stop the first member.
Time FirstStop(const Window& window, const Shape* shape) {
  if (shape == nullptr) return window.stop_from;
  Time first = Time::max();
  for (const Shape::Part& part : shape->parts)
    first = std::min(first, window.StopTime(part.needs->time_to_stop));
  return first;
}

bool HasWindow(const Windows* windows, const Window& window) {
  return windows != nullptr &&
         std::ranges::any_of(*windows, [&](const auto& one) { return one.get() == &window; });
}

}  // namespace

const Window* WindowFrom(const Windows* windows, Time time) {
  if (windows == nullptr) return nullptr;
  const auto next = std::ranges::upper_bound(*windows, time, {}, &Window::end);
  return next != windows->end() ? next->get() : nullptr;
}

WindowAccess WindowAccess::Of(const Window* own, const Shape& shape, const Prediction& prediction) {
  WindowAccess access = OfShortest(own, shape);
  if (!access.rests_on_prediction) return access;
  // Other users' jobs say too little about this one.
  const bool has_own = prediction.source != Prediction::Source::kOtherUsers;
  access.expected = ExpectedRunTime({}, has_own ? prediction.run_time : Duration()).first;
  return access;
}

WindowAccess WindowAccess::OfShortest(const Window* own, const Shape& shape) {
  const Requirements& needs = shape.lead();
  WindowAccess access{.own = own, .limit = shape.time_limit, .shape = &shape};
  access.rests_on_prediction =
      shape.time_limit == Duration() && needs.survives_preemption && !needs.preemptible;
  if (access.rests_on_prediction || needs.MayBorrow()) access.expected = kInstant;
  return access;
}

Time WindowAccess::LastStartBefore(const Window& window) const {
  return std::max(limit > Duration() ? window.start - limit : Time::min(),
                  expected ? FirstStop(window, shape) - *expected : Time::min());
}

Duration WindowAccess::LeastTime() const {
  return std::min(limit > Duration() ? limit : Duration::max(), expected.value_or(Duration::max()));
}

Refusal WindowAccess::Check(const Windows* windows, Time time) const {
  const Window* next = WindowFrom(windows, time);
  if (own != nullptr && time < own->end) {
    if (!HasWindow(windows, *own)) return RefusalBy(v1::REASON_OUTSIDE_RESERVATION, *own);
    if (time < own->start) return RefusalBy(v1::REASON_RESERVATION_NOT_STARTED, *own);
    next = WindowFrom(windows, own->end);
  }
  if (next == nullptr || time <= LastStartBefore(*next)) return {};
  return RefusalBy(time < next->start ? v1::REASON_RESERVATION_AHEAD : v1::REASON_IN_RESERVATION,
                   *next);
}

Time WindowAccess::LastStart(const Windows* windows, Time time) const {
  const Window* next = WindowFrom(windows, own != nullptr ? std::max(time, own->end) : time);
  return next != nullptr ? LastStartBefore(*next) : Time::max();
}

Time WindowAccess::FirstStart(const Windows* windows, Time time) const {
  if (own != nullptr) time = std::max(time, HasWindow(windows, *own) ? own->start : own->end);
  while (Check(windows, time)) time = WindowFrom(windows, time)->end;
  return time;
}

}  // namespace berth
