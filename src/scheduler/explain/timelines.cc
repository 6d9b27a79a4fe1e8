#include "scheduler/explain/timelines.h"

#include <algorithm>

namespace berth {

Timelines::Timelines(const View& view) : view_(view) {
  timelines_.reserve(view.state.nodes.size());
  view.state.nodes.ForEach([&](const Node& node) {
    Timeline& timeline = timelines_.emplace_back();
    timeline.node_id = node.id();
    timeline.description = node.description;
    timeline.own.now = timeline.own.later = Available::Of(node);
    timeline.ready = view.presence.IsReady(node.id());
    timeline.has_stale_runs = !timeline.ready && view.presence.IsConnected(node.id());
    timeline.cordoned = view.state.CordonOn(*node.description) != nullptr;
    timeline.overcommitted = timeline.own.now.IsOvercommitted();

    // Claims, grants, reservations and shared machines are not in the state. The scheduler has
    // published what they leave, so these timelines are never refreshed.
    const auto* published = view.scheduler.withheld.Find(node.id());
    if (published == nullptr) return;
    const Withheld& withheld = **published;
    timeline.own.later = withheld.after_evictions;
    timeline.narrowed = std::make_unique<Timeline::Narrowed>(
        Timeline::Narrowed{withheld.free, withheld.unreserved, withheld.cause});
    if (withheld.reservation)
      timeline.reserved = std::make_unique<NodeReservation>(*withheld.reservation);
  });
}

size_t Timelines::IndexOf(NodeId node) const {
  return std::ranges::lower_bound(timelines_, node, {}, &Timeline::id) - timelines_.begin();
}

void Timelines::LoadRuns() {
  if (std::exchange(has_runs_, true)) return;
  view_.state.jobs.ForEach([&](const Job& job) {
    if (job.LiveRun() == nullptr || job.IsTerminating()) return;
    Timeline& timeline = timelines_[IndexOf(job.progress().node_id())];
    const Tenancy& run = timeline.tenancies.emplace_back(Tenancy::Of(job));
    if (run.End() != Time::max()) ++timeline.timed;
  });
}

}  // namespace berth
