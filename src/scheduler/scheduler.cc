#include "scheduler/scheduler.h"

#include <algorithm>

namespace berth {

std::optional<Placement> Scheduler::Propose() {
  order_.SetCapacity(room_.capacity());
  if (const auto grown = room_.TakeGrown(); !grown.empty()) {
    order_.Reconsider([&](const Requirements& needs) {
      return std::ranges::any_of(grown, [&](const Node* node) { return node->HasRoomFor(needs); });
    });
  }
  while (const auto turn = order_.Next()) {
    if (const auto node = room_.BestFit(turn->needs)) return Placement{turn->job, *node};
    order_.SetAside(turn->needs);
  }
  return std::nullopt;
}

}  // namespace berth
