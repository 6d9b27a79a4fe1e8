#include "model/window_rules.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/strings.h"
#include "model/validation/names.h"
#include "model/validation/queue_rules.h"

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

bool WaitsFor(const Window& window, const Job& job) {
  return job.state == v1::JOB_STATE_QUEUED &&
         job.needs().constraints().reservation_id() == window.id();
}

int64_t CountWaitingFor(const State& state, const Window& window) {
  int64_t count = 0;
  if (window.IsMaintenance()) return count;
  state.ForEachJob([&](const Job& job) { count += WaitsFor(window, job) ? job.count : 0; });
  return count;
}

bool SubjectAdmits(std::string_view subject, const Applicant& applicant) {
  const std::string_view name = subject.substr(subject.find(':') + 1);
  if (subject.starts_with(kQueueSubject)) return IsWithinQueue(applicant.queue, name);
  if (subject.starts_with(kGroupSubject))
    return name == kEveryone || std::ranges::count(applicant.groups, name) > 0;
  return name == applicant.user;
}

Status CheckReservationAdmits(const State& state, const std::string& name,
                              const Applicant& applicant) {
  const auto* window = state.windows.Find(name);
  if (window == nullptr || (*window)->IsMaintenance()) return Ok();
  const v1::Reservation& reservation = (*window)->record;
  const auto admits = [&](const std::string& subject) { return SubjectAdmits(subject, applicant); };
  if (std::ranges::any_of(reservation.subjects(), admits)) return Ok();
  return Error(Code::kPermissionDenied, "{} may not use the {} from queue '{}'; it is for {}",
               applicant.user, TitleOf(reservation), applicant.queue,
               fmt::join(reservation.subjects(), ", "));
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
