// Commands about many jobs, which must not hold the core up.
#pragma once

#include <span>
#include <vector>

#include "server/engine.h"

namespace berth {

// Returns how many jobs it changed.
using SliceCommand = std::function<Result<int64_t>(Core&, size_t from, size_t count)>;

// Runs `command` on slices of `total` items, and replies with the sum. Each slice enters the core
// when the one before is on disk, so other commands get their turn. An error after some slices says
// how many jobs those changed.
void RunInSlices(Engine& engine, size_t total, SliceCommand command, Reply<int64_t> reply,
                 OnFullDisk on_full_disk);

// `command(Core&, std::span<const Item>)`.
template <class Item, class Command>
void RunInSlices(Engine& engine, std::vector<Item> items, Command command, Reply<int64_t> reply,
                 OnFullDisk on_full_disk = OnFullDisk::kRefuse) {
  const size_t total = items.size();
  RunInSlices(
      engine, total,
      [items = std::move(items), command = std::move(command)](Core& core, size_t from,
                                                               size_t count) {
        return command(core, std::span(items).subspan(from, count));
      },
      std::move(reply), on_full_disk);
}

}  // namespace berth
