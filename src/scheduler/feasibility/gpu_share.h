// The rule that keeps GPUs usable: a job without GPUs leaves each free GPU of its node the CPU and
// memory that a job would need with it.
#pragma once

#include <algorithm>

#include "scheduler/feasibility/domains.h"
#include "scheduler/feasibility/timeline.h"

namespace berth {

inline constexpr Duration kShortJob = std::chrono::minutes(10);

// What is kept for each free GPU on a node of this capacity. It is `demand`, the average of the
// pool's GPU jobs, but at most the GPU's part of the node, and at least a quarter of that part or 4
// CPUs, whichever is less. On a node of 32 CPUs and 4 GPUs it is from 2 to 8 CPUs.
GpuShare GpuShareOn(const Resources& capacity, const GpuShare& demand);

// Whether the rule is for this shape: it has no GPUs, and neither its time limit nor earlier runs
// of the same job say that it is short.
bool MustLeaveGpuShares(const Shape& shape, const Prediction& prediction);

// Adds to the counter what the empty node holds beside its idle GPUs, and returns whether that
// completes a domain. A shape for which no node of a pool does is exempt from the rule there, since
// it could never start.
bool AddBesideIdleGpus(const Shape& shape, const Timeline& node, DomainCounter& counter);

}  // namespace berth
