#include "scheduler/feasibility/gpu_share.h"

#include "scheduler/feasibility/fit.h"

namespace berth {
namespace {

constexpr int64_t kLeastShareCpuMillis = 4000;

}  // namespace

GpuShare GpuShareOn(const Resources& capacity, const GpuShare& demand) {
  const int64_t gpus = capacity.gpu_millis / kWholeGpu;
  if (gpus == 0 || capacity.cpu_millis == 0) return {};
  const int64_t least_cpu = std::min(capacity.cpu_millis / gpus / 4, kLeastShareCpuMillis);
  const int64_t least_memory = capacity.memory_bytes / capacity.cpu_millis * least_cpu;
  return {std::clamp(demand.cpu_millis, least_cpu, capacity.cpu_millis / gpus),
          std::clamp(demand.memory_bytes, least_memory, capacity.memory_bytes / gpus)};
}

bool MustLeaveGpuShares(const Shape& shape, const Prediction& prediction) {
  const bool is_short =
      (shape.time_limit > Duration() && shape.time_limit <= kShortJob) ||
      (prediction.source == Prediction::Source::kSameJob && prediction.run_time <= kShortJob);
  return shape.total.gpu_millis == 0 && !is_short && !shape.takes_offers;
}

bool AddBesideIdleGpus(const Shape& shape, const Timeline& node, DomainCounter& counter) {
  bool holds_shape = false;
  for (size_t part = 0; part < shape.parts.size(); ++part) {
    const Requirements& needs = *shape.parts[part].needs;
    if (!Fit(shape, needs, *node.description)) continue;
    const int64_t members =
        node.BesideGpus(Available::Of(*node.description)).Count(node.RequestOf(needs));
    holds_shape =
        counter.Add(*node.description, part, std::min(members, shape.topology.max_per_node));
  }
  return holds_shape;
}

}  // namespace berth
