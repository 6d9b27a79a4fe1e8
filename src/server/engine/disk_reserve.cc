#include "server/engine/disk_reserve.h"

#include <algorithm>

#include "base/limits.h"

namespace berth {
namespace {

constexpr int64_t kMinReserveBytes = 1 * kMiB;
constexpr int64_t kEventBytes = 256;  // One event, not counting the job's names.

// Even a small commit writes several whole pages. More than 2,048 changes are assumed to share
// commits.
int64_t BytesForCommits(int64_t changes) { return 16 * kKiB * std::min<int64_t>(changes, 2048); }

}  // namespace

DiskReserve DiskReserve::For(const Model& model) {
  const JobFootprint& held = model.footprint();
  const auto nodes = static_cast<int64_t>(model.state().nodes.size());
  // A run can have three more events: it starts, is killed, and ends.
  const int64_t run_events = 3 * model.runs();
  return {.for_administrator = kMinReserveBytes + BytesForCommits(held.jobs() + nodes) +
                               kEventBytes * held.jobs() + held.name_bytes(),
          .for_agents = kMinReserveBytes + BytesForCommits(run_events) + kEventBytes * run_events};
}

}  // namespace berth
