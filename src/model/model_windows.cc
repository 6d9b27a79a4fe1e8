// The part of Model that keeps the reservations and maintenance windows.
#include <algorithm>

#include "model/model.h"
#include "model/window_rules.h"

namespace berth {

void Model::SetWindow(const v1::Reservation& reservation) {
  EraseWindow(reservation.name());
  const auto window = std::make_shared<const Window>(reservation);
  state_.windows.Set(reservation.name(), window);
  state_.last_window_id = std::max(state_.last_window_id, reservation.id());
  if (observer_ != nullptr) observer_->OnWindow(window, /*is_added=*/true);
}

void Model::EraseWindow(const std::string& name) {
  const auto* found = state_.windows.Find(name);
  if (found == nullptr) return;
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the entry is about to go.
  const std::shared_ptr<const Window> window = *found;
  state_.windows.Erase(name);
  if (observer_ != nullptr) observer_->OnWindow(window, /*is_added=*/false);
}

void Model::TakeOutOfWindows(const std::string& node) {
  const auto windows = state_.windows;  // A copy, because the loop changes the state.
  windows.ForEach([&](const auto& window) {
    if (!WindowHasNode(*window, node)) return;
    v1::Reservation rest = window->record;
    rest.mutable_nodes()->erase(std::find(rest.nodes().begin(), rest.nodes().end(), node));
    SetWindow(rest);
  });
}

}  // namespace berth
