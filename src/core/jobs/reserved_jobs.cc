#include "core/jobs/reserved_jobs.h"

#include <algorithm>

#include "base/strings.h"
#include "model/window_rules.h"
#include "scheduler/feasibility/domains.h"

namespace berth {

Status ResolveReservation(const State& state, v1::JobSpec& spec) {
  if (!spec.has_constraints()) return Ok();
  v1::Constraints& constraints = *spec.mutable_constraints();
  constraints.clear_reservation_id();
  if (constraints.reservation().empty()) return Ok();
  const Result<const Window*> window = FindWindow(state, constraints.reservation());
  // Front ends would take kNotFound to mean that the job's queue is missing.
  if (!window.ok()) {
    return Invalid("reservation: {}{}", MessageOf(window.status()),
                   spec.retry_of() != 0 ? "; to retry without it, add --reservation none" : "");
  }
  if ((*window)->IsMaintenance()) {
    return Invalid("reservation: {} is a maintenance window, in which no job runs",
                   Quoted(constraints.reservation()));
  }
  constraints.set_reservation_id((*window)->id());
  return Ok();
}

Status CheckFitsReservation(const State& state, const Shape& shape) {
  const Window* window = FindOwnWindow(state, shape.lead().constraints());
  if (window == nullptr) return Ok();
  DomainCounter counter(shape);
  bool fits = false;
  state.nodes.Scan(0, [&](const Node& node) {
    fits = WindowHasNode(*window, node.name()) && counter.AddWhenEmpty(*node.description);
    return !fits;
  });
  if (fits) return Ok();
  return Error(Code::kFailedPrecondition,
               "this job could never start in the {}, whose {} could not hold it; 'berth "
               "reservations {}' names the nodes",
               TitleOf(window->record), Plural(window->record.nodes_size(), "node"),
               window->record.name());
}

std::string_view WarningAboutReservation(const State& state, const v1::JobSpec& spec, Time now) {
  const Window* window = FindOwnWindow(state, spec.constraints());
  if (window == nullptr) return "";
  const Time start = std::max({window->start, FromMicros(spec.begin_time_us()),
                               now + std::chrono::milliseconds(spec.begin_after_ms())});
  if (start >= window->end)
    return "the job begins after its reservation has ended, so it will run like any other";
  if (start + std::chrono::milliseconds(spec.time_limit_ms()) <= window->end) return "";
  return "the job's time limit passes the end of its reservation; it may run on then, unless "
         "another reservation needs the node";
}

}  // namespace berth
