#include "server/slices.h"

#include "base/text.h"

namespace berth {
namespace {

constexpr size_t kItemsPerSlice = 2000;

struct Work {
  Engine& engine;
  size_t total;
  SliceCommand command;
  Reply<int64_t> reply;
  OnFullDisk on_full_disk;
};

void RunFrom(const std::shared_ptr<const Work>& work, size_t from, int64_t done) {
  if (from == work->total) return work->reply(done);
  const size_t count = std::min(work->total - from, kItemsPerSlice);
  work->engine.Run<int64_t>(
      [=](Core& core) { return work->command(core, from, count); },
      [=](const Result<int64_t>& changed) {
        if (changed.ok()) return RunFrom(work, from + count, done + *changed);
        if (done == 0) return work->reply(changed.status());
        work->reply(Within(fmt::format("stopped after {}", Plural(done, "job")), changed.status()));
      },
      /*bytes=*/0, work->on_full_disk);
}

}  // namespace

void RunInSlices(Engine& engine, size_t total, SliceCommand command, Reply<int64_t> reply,
                 OnFullDisk on_full_disk) {
  RunFrom(std::make_shared<const Work>(
              Work{engine, total, std::move(command), std::move(reply), on_full_disk}),
          0, 0);
}

}  // namespace berth
