#include "core/nodes/window_timers.h"

#include <algorithm>

#include "core/admin/reservations.h"
#include "model/window_rules.h"

namespace berth {

WindowTimers::WindowTimers(Recorder& recorder, Agents& agents)
    : recorder_(recorder), agents_(agents) {
  ReviewAllWindows();
}

void WindowTimers::ReviewAllWindows() {
  recorder_.state().windows.ForEach(
      [&](const auto& window) { window_deadlines_.emplace(Time(), window->record.name()); });
}

void WindowTimers::OnEvent(const stored::Event& event) {
  if (event.has_job()) {
    // A run may begin, or get a longer limit, after its node has been looked at.
    if (!clearing_.empty() && (event.job().has_leased() || event.job().has_updated())) {
      const stored::Subject& subject = event.job().subject();
      run_deadlines_.emplace(Time(), JobId{subject.number(), subject.index()});
    }
    return;
  }
  const stored::ControlEvent& control = event.control();
  if (control.has_reservation_set())
    window_deadlines_.emplace(Time(), control.reservation_set().name());
  if (control.has_reservation_deleted()) {
    const std::string& name = control.reservation_deleted();
    clearing_.erase(name);
    absl::erase_if(window_deadlines_, [&](const auto& entry) { return entry.second == name; });
  }
  if (control.node_set().removed()) ReviewAllWindows();
  if (control.has_queue_deleted()) deleted_queues_.push_back(control.queue_deleted());
}

void WindowTimers::Act() {
  for (const std::string& queue : std::exchange(deleted_queues_, {}))
    DropReservationSubject(recorder_, std::string(kQueueSubject) + queue, "");
  const Time now = recorder_.time();
  // Windows come first, so that one which has passed during an outage stops nothing.
  while (!window_deadlines_.empty() && window_deadlines_.begin()->first <= now) {
    const std::string name = window_deadlines_.extract(window_deadlines_.begin()).value().second;
    ReviewWindow(name);
  }
  while (!run_deadlines_.empty() && run_deadlines_.begin()->first <= now)
    ReviewRun(run_deadlines_.extract(run_deadlines_.begin()).value().second);
  if (clearing_.empty()) run_deadlines_.clear();
}

void WindowTimers::ReviewWindow(const std::string& name) {
  clearing_.erase(name);
  const auto* found = recorder_.state().windows.Find(name);
  if (found == nullptr) return;
  const Window& window = **found;
  if (recorder_.time() >= window.end || window.record.nodes().empty()) {
    recorder_.Control("", [&](stored::ControlEvent& event) { event.set_reservation_ended(name); });
    return;
  }
  const Time first_stop = window.start - kLongestStop;
  const bool is_clearing = recorder_.time() >= first_stop;
  window_deadlines_.emplace(is_clearing ? window.end : first_stop, name);
  if (!is_clearing) return;
  clearing_.insert(name);
  for (const std::string& node : window.record.nodes()) {
    for (const JobId id : recorder_.model().JobsOn(recorder_.model().FindNode(node)->id()))
      run_deadlines_.emplace(Time(), id);
  }
}

void WindowTimers::ReviewRun(JobId id) {
  const State& state = recorder_.state();
  const Job* job = state.FindJob(id);
  if (job == nullptr || job->LiveRun() == nullptr) return;
  const Window* first = nullptr;
  Time stop_time = Time::max();
  for (const std::string& name : clearing_) {
    const auto* found = state.windows.Find(name);
    if (found == nullptr || !MustLeave(**found, *job) ||
        !WindowHasNode(**found, job->LiveRun()->node()))
      continue;
    const Time time = StopTimeFor(**found, *job);
    if (time < stop_time) first = found->get();
    stop_time = std::min(stop_time, time);
  }
  if (first == nullptr) return;
  if (stop_time > recorder_.time()) {
    run_deadlines_.emplace(stop_time, id);
  } else {
    agents_.Evict(id, first->record.author(), PreemptionFor(first->record));
  }
}

std::optional<Time> WindowTimers::NextDeadline() const {
  if (window_deadlines_.empty()) return std::nullopt;
  const Time next = window_deadlines_.begin()->first;
  return run_deadlines_.empty() ? next : std::min(next, run_deadlines_.begin()->first);
}

}  // namespace berth
