#include "scheduler/explain/timelines.h"

#include "scheduler/feasibility/gpu_share.h"

namespace berth {

Timelines::Timelines(const View& view) : view_(view), places_(view.state.NextNodeId()) {
  timelines_.reserve(view.state.nodes.size());
  view.state.nodes.ForEach([&](const Node& node) {
    places_[node.id()] = timelines_.size();
    Timeline& timeline = timelines_.emplace_back();
    timeline.node_id = node.id();
    timeline.description = node.description;
    timeline.own.now = timeline.own.later = Available::Of(node);
    timeline.ready = view.presence.IsReady(node.id());
    timeline.has_stale_runs = !timeline.ready && view.presence.IsConnected(node.id());
    timeline.cordoned = view.state.CordonOn(*node.description) != nullptr;
    timeline.overcommitted = timeline.own.now.IsOvercommitted();
    if (node.capacity().gpu_millis > 0) {
      const auto* pool = view.scheduler.pools.Find(node.description->pool);
      timeline.gpu_share =
          GpuShareOn(node.capacity(), pool != nullptr ? (*pool)->gpu_demand : GpuShare());
    }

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

void Timelines::LoadRuns(std::span<const JobCensus::Run> runs) {
  if (std::exchange(has_runs_, true)) return;
  view_.state.nodes.ForEach(
      [&](const Node& node) { timelines_[places_[node.id()]].tenancies.reserve(node.runs); });
  for (const JobCensus::Run& run : runs) {
    if (!run.is_terminating) timelines_[places_[run.node]].tenancies.push_back(run.tenancy);
  }
}

}  // namespace berth
