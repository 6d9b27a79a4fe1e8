#include "scheduler/estimate.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>

#include "base/limits.h"

namespace berth {
namespace {

// From `time` on, so many more members fit.
struct Slots {
  Time time;
  int64_t count;
};

void AddSlots(const Node& node, std::vector<const Job*>& runs, const Shape& shape, Time now,
              std::vector<Slots>& slots) {
  const auto end_of = [&](const Job* job) {
    const Duration limit = job->needs().time_limit;
    if (job->IsLeaving()) return now;
    return limit == Duration() ? Time::max()
                               : std::max(now, FromMicros(job->LiveRun()->lease_time_us()) + limit);
  };
  Room room = Room::Of(*node.described);
  const auto add = [&](const Job& job, int sign) {
    room.Add({job.needs().resources, job.LiveRun()->reserved_memory_bytes()}, job.Gpus(), sign);
  };
  for (const Job* job : runs) add(*job, -1);
  std::ranges::sort(runs, {}, end_of);

  const Requirements& needs = shape.lead();
  int64_t fitting = 0;
  const auto count = [&](Time time) {
    const int64_t fit = std::min(room.Count({needs.resources, needs.MemoryOn(node.capacity())}),
                                 shape.spread ? 1 : INT64_MAX);
    if (fit > fitting) slots.push_back({time, fit - std::exchange(fitting, fit)});
  };
  count(now);
  for (const Job* job : runs) {
    if (end_of(job) == Time::max()) break;
    add(*job, 1);
    count(end_of(job));
  }
}

}  // namespace

std::optional<Time> EstimateStart(const State& state, const Shape& shape,
                                  std::span<const NodeId> nodes, const WorkAhead& ahead, Time now) {
  absl::flat_hash_map<NodeId, std::vector<const Job*>> runs;
  state.jobs.ForEach([&](const Job& job) {
    if (job.LiveRun() != nullptr) runs[job.progress().node_id()].push_back(&job);
  });
  std::vector<Slots> slots;
  for (const NodeId node : nodes) AddSlots(*state.nodes.Find(node), runs[node], shape, now, slots);

  // Each slot is free at its time, and again whenever a job ahead has had it for the mean limit.
  const auto has_started = [&](Time time) {
    double open = 0;
    double starts = 0;
    for (const Slots& some : slots) {
      if (some.time > time) continue;
      const int64_t again = ahead.members > 0 ? (time - some.time) / ahead.mean_time_limit : 0;
      open += static_cast<double>(some.count);
      starts += static_cast<double>(some.count) * static_cast<double>(1 + again);
    }
    const auto members = static_cast<double>(shape.members);
    return open >= members && starts >= std::round(ahead.members) + members;
  };
  Time early = now;
  Time late = now + std::chrono::milliseconds(limits::kDurationMs);
  if (!has_started(late)) return std::nullopt;
  while (early < late) {
    const Time middle = early + (late - early) / 2;
    if (has_started(middle)) {
      late = middle;
    } else {
      early = middle + Duration(1);
    }
  }
  return late;
}

}  // namespace berth
