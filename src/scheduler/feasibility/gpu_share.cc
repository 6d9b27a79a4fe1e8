#include "scheduler/feasibility/gpu_share.h"

#include "scheduler/feasibility/fit.h"

namespace berth {
namespace {

constexpr int64_t kLeastShareCpuMillis = 4000;
// Under GpuRule::kReducedShares, jobs without GPUs can have at least one in so many parts of a
// node.
constexpr int64_t kPartsOfNode = 4;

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
  return shape.total.gpu_millis == 0 && !is_short && !shape.takes_offers && !shape.lead().exclusive;
}

GpuShare GpuShareUnder(GpuRule rule, const Shape& shape, const Timeline& node) {
  const Resources& capacity = node.capacity();
  const int64_t gpus = capacity.gpu_millis / kWholeGpu;
  if (rule == GpuRule::kNone || gpus == 0) return {};
  if (rule == GpuRule::kFullShares) return node.gpu_share;
  // The size stops at the node's, because a large gang's default memory could overflow.
  Resources size;
  for (const auto& [needs, count] : shape.parts) {
    const int64_t most = capacity.cpu_millis / std::max<int64_t>(needs->resources.cpu_millis, 1);
    size.Add(needs->On(capacity), std::min({count, most, shape.topology.max_per_node}));
  }
  const auto reduce = [&](int64_t share, int64_t whole, int64_t needed) {
    return std::min(share, (whole - std::max(needed, whole / kPartsOfNode)) / gpus);
  };
  return GpuShareOn(
      capacity, {reduce(node.gpu_share.cpu_millis, capacity.cpu_millis, size.cpu_millis),
                 reduce(node.gpu_share.memory_bytes, capacity.memory_bytes, size.memory_bytes)});
}

bool AddBesideIdleGpus(GpuRule rule, const Shape& shape, const Timeline& node,
                       DomainCounter& counter) {
  const Available empty = Available::Of(*node.description);
  const Available beside = BesideGpuShares(empty, empty, GpuShareUnder(rule, shape, node));
  bool holds_shape = false;
  for (size_t part = 0; part < shape.parts.size(); ++part) {
    const Requirements& needs = *shape.parts[part].needs;
    if (!Fit(shape, needs, *node.description)) continue;
    const int64_t members = beside.Count(node.RequestOf(needs));
    holds_shape =
        counter.Add(*node.description, part, std::min(members, shape.topology.max_per_node));
  }
  return holds_shape;
}

}  // namespace berth
