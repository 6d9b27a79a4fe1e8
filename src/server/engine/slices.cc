#include "server/engine/slices.h"

#include "base/strings.h"

namespace berth {
namespace {

constexpr size_t kItemsPerSlice = 2000;

struct SlicedCommand {
  Engine& engine;
  size_t total;
  SliceCommand command;
  Reply<int64_t> reply;
  OnFullDisk on_full_disk;
};

void RunFrom(const std::shared_ptr<const SlicedCommand>& sliced, size_t from, int64_t done) {
  if (from == sliced->total) return sliced->reply(done);
  const size_t count = std::min(sliced->total - from, kItemsPerSlice);
  sliced->engine.Run<int64_t>(
      [=](Core& core) { return sliced->command(core, from, count); },
      [=](const Result<int64_t>& changed) {
        if (changed.ok()) return RunFrom(sliced, from + count, done + *changed);
        if (done == 0) return sliced->reply(changed.status());
        sliced->reply(
            Within(fmt::format("stopped after {}", Plural(done, "job")), changed.status()));
      },
      /*bytes=*/0, sliced->on_full_disk);
}

}  // namespace

void RunInSlices(Engine& engine, size_t total, SliceCommand command, Reply<int64_t> reply,
                 OnFullDisk on_full_disk) {
  RunFrom(std::make_shared<const SlicedCommand>(
              SlicedCommand{engine, total, std::move(command), std::move(reply), on_full_disk}),
          0, 0);
}

}  // namespace berth
