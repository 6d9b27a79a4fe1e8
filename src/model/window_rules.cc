#include "model/window_rules.h"

#include <algorithm>
#include <vector>

#include "base/strings.h"

namespace berth {

std::string TitleOf(const v1::Reservation& reservation) {
  return fmt::format("{} '{}'",
                     reservation.subjects().empty() ? "maintenance window" : "reservation",
                     reservation.name());
}

Result<const Window*> FindWindow(const State& state, const std::string& name) {
  if (const auto* found = state.windows.Find(name)) return found->get();
  std::vector<std::string_view> names;
  state.windows.ForEach([&](const auto& window) { names.emplace_back(window->record.name()); });
  return Error(Code::kNotFound, "there is no reservation {}, or it has ended{}", Quoted(name),
               Suggestion(name, names));
}

const Window* FindOwnWindow(const State& state, const v1::Constraints& constraints) {
  if (constraints.reservation_id() == 0) return nullptr;
  const auto* found = state.windows.Find(constraints.reservation());
  return found != nullptr && (*found)->id() == constraints.reservation_id() ? found->get()
                                                                            : nullptr;
}

bool WindowHasNode(const Window& window, const std::string& node) {
  return std::binary_search(window.record.nodes().begin(), window.record.nodes().end(), node);
}

const Window* NextWindowOn(const State& state, const std::string& node) {
  const Window* next = nullptr;
  state.windows.ForEach([&](const auto& window) {
    if ((next == nullptr || window->start < next->start) && WindowHasNode(*window, node))
      next = window.get();
  });
  return next;
}

bool MustLeave(const Window& window, const Job& job) {
  return job.state == v1::JOB_STATE_ACTIVE && !job.IsTerminating() &&
         job.needs().constraints().reservation_id() != window.id();
}

bool IsHitBy(const Window& window, const Job& job) {
  const Duration limit = job.needs().time_limit;
  return MustLeave(window, job) &&
         (limit == Duration() || FromMicros(job.LiveRun()->lease_time_us()) + limit > window.start);
}

Time StopTimeFor(const Window& window, const Job& job) {
  return IsHitBy(window, job) ? window.StopTime(job.needs().time_to_stop) : window.start;
}

Time PredictedEndOfRun(const Job& job, Time now) {
  const Time end = FromMicros(job.LiveRun()->lease_time_us()) +
                   std::chrono::seconds(job.progress().predicted_seconds());
  return end > now ? end : Time();
}

stored::Preempted PreemptionFor(const v1::Reservation& reservation) {
  stored::Preempted why;
  why.set_kind(stored::PREEMPTION_KIND_RESERVATION);
  why.set_remark(reservation.reason());
  why.set_reason(fmt::format("preempted for the {}{}{}", TitleOf(reservation),
                             reservation.reason().empty() ? "" : ": ", reservation.reason()));
  return why;
}

}  // namespace berth
