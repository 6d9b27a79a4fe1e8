// Runs a command over many jobs in slices, so that it does not keep other commands from the core.
#pragma once

#include <span>
#include <vector>

#include "server/engine/engine.h"

namespace berth {

// Processes `count` items, starting at index `from`. Returns how many jobs it changed.
using SliceCommand = std::function<Result<int64_t>(Core&, size_t from, size_t count)>;

// Runs `command` over `total` items, a slice at a time, and replies with the sum of its results. A
// slice enters the core only when the previous one is on disk, so other commands run in between.
// The whole is not atomic: after an error the earlier slices stay committed, and the message says
// how many jobs they changed.
void RunInSlices(Engine& engine, size_t total, SliceCommand command, Reply<int64_t> reply,
                 OnFullDisk on_full_disk);

// The same for a list of items, with `command(Core&, std::span<const Item>)`.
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
