#include "scheduler/explain/timelines.h"

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "scheduler/feasibility/gpu_share.h"

namespace berth {
namespace {

// The windows of each node that has any, by its name. Equal lists are one object.
StringMap<std::shared_ptr<const Windows>> WindowsByNode(const State& state) {
  Windows in_order;
  state.windows.ForEach([&](const auto& window) { in_order.push_back(window); });
  std::ranges::stable_sort(in_order, {}, &Window::start);
  StringMap<std::shared_ptr<const Windows>> by_node;
  for (const std::shared_ptr<const Window>& window : in_order) {
    std::map<std::shared_ptr<const Windows>, std::shared_ptr<Windows>> extended;
    for (const std::string& node : window->record.nodes()) {
      std::shared_ptr<const Windows>& before = by_node[node];
      std::shared_ptr<Windows>& after = extended[before];
      if (after == nullptr) {
        after = std::make_shared<Windows>(before != nullptr ? *before : Windows());
        after->push_back(window);
      }
      before = after;
    }
  }
  return by_node;
}

}  // namespace

Timelines::Timelines(const View& view) : view_(view), places_(view.state.NextNodeId()) {
  timelines_.reserve(view.state.nodes.size());
  const auto windows = WindowsByNode(view.state);
  view.state.nodes.ForEach([&](const Node& node) {
    places_[node.id()] = timelines_.size();
    Timeline& timeline = timelines_.emplace_back();
    timeline.node_id = node.id();
    timeline.description = node.description;
    timeline.own.now = timeline.own.later = Available::Of(node);
    timeline.ready = view.presence.IsReady(node.id());
    timeline.has_stale_runs = !timeline.ready && view.presence.IsConnected(node.id());
    timeline.cordoned = view.state.CordonOn(*node.description) != nullptr;
    if (const auto own = windows.find(node.name()); own != windows.end())
      timeline.windows = own->second;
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
