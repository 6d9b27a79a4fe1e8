#include "sim/announcements.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <set>

#include "model/window_rules.h"
#include "scheduler/feasibility/timeline.h"

namespace berth::sim {
namespace {

// The runs on these nodes, but for those whose time limit ends just at `time`.
int64_t CountRunsPast(Time time, const State& state, const std::vector<NodeId>& nodes) {
  const std::set<NodeId> wanted(nodes.begin(), nodes.end());
  int64_t runs = 0;
  state.jobs.ForEach([&](const Job& job) {
    if (job.LiveRun() != nullptr && wanted.contains(job.progress().node_id()) &&
        Tenancy::Of(job).End() > time)
      ++runs;
  });
  return runs;
}

// The core names windows' times as dates, but a workload has them as durations since `epoch`.
Status WithVirtualTimes(const Status& status, const State& state, Time epoch) {
  if (status.ok()) return status;
  std::string message(MessageOf(status));
  state.windows.ForEach([&](const auto& window) {
    for (const Time time : {window->start, window->end})
      absl::StrReplaceAll({{FormatTime(time), FormatDuration(time - epoch)}}, &message);
  });
  return Error(status.code(), "{}", message);
}

}  // namespace

Status Announcements::Announce(Core& core, const PlannedReservation& planned) {
  v1::ReserveRequest request = planned.request;
  request.set_start_time_us(Micros(epoch_ + planned.start));
  request.set_end_time_us(Micros(epoch_ + planned.end));
  request.set_dry_run(only_measures_);
  const Result<v1::Reservation> made = core.Reserve(request, "simulator");
  RETURN_IF_ERROR(Within(planned.where, WithVirtualTimes(made.status(), core.state(), epoch_)));
  Announced one{.start = planned.start, .preemption_reason = PreemptionFor(*made).reason()};
  one.nodes.reserve(made->nodes_size());
  for (const std::string& node : made->nodes())
    one.nodes.push_back(core.model().FindNode(node)->id());
  one.figures.set_name(made->name());
  one.figures.set_nodes(made->nodes_size());
  announced_.push_back(std::move(one));
  return Ok();
}

void Announcements::OnTimePassing(const State& state, Duration from, Duration to) {
  for (Announced& one : announced_) {
    if (from >= one.start) continue;
    int64_t cpu_millis = 0;
    for (const NodeId id : one.nodes) cpu_millis += state.nodes.Find(id)->allocated.cpu_millis;
    const double work =
        Seconds(std::min(to, one.start) - from) * static_cast<double>(cpu_millis) / 1000;
    one.figures.set_cpu_seconds_before(one.figures.cpu_seconds_before() + work);
    if (to >= one.start)
      one.figures.set_runs_at_start(CountRunsPast(epoch_ + one.start, state, one.nodes));
  }
}

void Announcements::OnStopped(const Job& job, double cpu_seconds) {
  // A name can be used again, so the latest that fits is meant.
  const auto found = std::find_if(announced_.rbegin(), announced_.rend(), [&](const auto& one) {
    return job.progress().reason().starts_with(one.preemption_reason);
  });
  if (found == announced_.rend()) return;
  found->figures.set_preempted_runs(found->figures.preempted_runs() + 1);
  found->figures.set_preempted_cpu_seconds(found->figures.preempted_cpu_seconds() + cpu_seconds);
}

std::vector<v1::SimulationSummary::OfReservation> Announcements::Figures() const {
  std::vector<v1::SimulationSummary::OfReservation> figures;
  figures.reserve(announced_.size());
  for (const Announced& one : announced_) figures.push_back(one.figures);
  return figures;
}

}  // namespace berth::sim
