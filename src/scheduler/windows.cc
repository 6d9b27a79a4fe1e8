// The part of IncrementalScheduler that follows operators' reservations and maintenance windows.
// The core stops the runs that are in their way.
#include <algorithm>

#include "scheduler/actions/node_search.h"
#include "scheduler/incremental.h"

namespace berth::scheduler {
namespace {

bool Covers(const Window& window, const NodeState& node) {
  return WindowHasNode(window, node.description->name);
}

void SetWindow(NodeState& node, const std::shared_ptr<const Window>& window, bool is_added) {
  Windows windows = node.windows != nullptr ? *node.windows : Windows();
  std::erase_if(windows, [&](const auto& one) { return one->id() == window->id(); });
  if (is_added)
    windows.insert(std::ranges::upper_bound(windows, window->start, {}, &Window::start), window);
  node.windows = windows.empty() ? nullptr : std::make_shared<const Windows>(std::move(windows));
}

}  // namespace

void IncrementalScheduler::OnWindow(const std::shared_ptr<const Window>& window, bool is_added) {
  is_added ? cluster_.calendar().Add(window) : cluster_.calendar().Remove(*window);
  // Once a reservation has gone, its waiting jobs may use any node.
  const bool frees_jobs = !is_added && !window->IsMaintenance();
  for (const auto& node : cluster_.nodes()) {
    const bool is_covered = Covers(*window, *node);
    if (is_covered) SetWindow(*node, window, is_added);
    if (is_covered && is_added && node->reservation != nullptr)
      node->reservation->replan_after = {};
    if (is_covered || frees_jobs) Reconsider(*node);
  }
}

void IncrementalScheduler::FindWindows(NodeState& node) {
  state_.windows.ForEach([&](const std::shared_ptr<const Window>& window) {
    if (Covers(*window, node)) SetWindow(node, window, /*is_added=*/true);
  });
}

void IncrementalScheduler::FollowCalendar() {
  while (const Window* window = cluster_.calendar().TakeDue()) {
    for (const auto& node : cluster_.nodes()) {
      if (node->windows == nullptr || !Covers(*window, *node)) continue;
      demands_.RevokeOn(*node);
      if (now_.wall >= window->start) {
        claims_.DropOn(*node);
        if (node->reservation != nullptr) cluster_.Release(*node->reservation);
      }
      Reconsider(*node);
    }
  }
}

void IncrementalScheduler::Reconsider(NodeState& node) {
  ++node.pool->config_version;
  Cluster::NoteFreed(node);
}

bool IncrementalScheduler::MayStart(const Claim& claim) const {
  const WindowAccess access = AccessOfShortest(*claim.lane->shape_state, state_);
  return std::ranges::all_of(claim.assignments, [&](const Assignment& assignment) {
    return access.Allows(assignment.node->windows.get(), now_.wall);
  });
}

}  // namespace berth::scheduler
