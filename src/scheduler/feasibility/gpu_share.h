// The rule that keeps GPUs usable: a job without GPUs leaves each free GPU of its node the CPU and
// memory that a job would need with it.
#pragma once

#include <algorithm>
#include <array>

#include "scheduler/feasibility/domains.h"
#include "scheduler/feasibility/timeline.h"

namespace berth {

inline constexpr Duration kShortJob = std::chrono::minutes(10);

// What is kept for each free GPU on a node of this capacity. It is `demand`, the average of the
// pool's GPU jobs, but at most the GPU's part of the node, and at least a quarter of that part or 4
// CPUs, whichever is less. On a node of 32 CPUs and 4 GPUs it is from 2 to 8 CPUs.
GpuShare GpuShareOn(const Resources& capacity, const GpuShare& demand);

// Whether the rule is for this shape: it has no GPUs, and neither its time limit nor earlier runs
// of the same job say that it is short. Exclusive jobs have a rule of their own, MustAvoidGpuNodes.
bool MustLeaveGpuShares(const Shape& shape, const Prediction& prediction);

// What the shape must leave for each free GPU of the node. The reduced share leaves the shape its
// own size, or a quarter of the node if that is more, but is never below the least that GpuShareOn
// gives.
GpuShare GpuShareUnder(GpuRule rule, const Shape& shape, const Timeline& node);

// A shape is held to the first of these under which the idle nodes of its pool could hold it. If
// there is none, it is exempt there, since it could never start.
inline constexpr std::array kGpuRulesInOrder = {GpuRule::kFullShares, GpuRule::kReducedShares};

// Adds to the counter what the empty node holds beside its idle GPUs, and returns whether that
// completes a domain.
bool AddBesideIdleGpus(GpuRule rule, const Shape& shape, const Timeline& node,
                       DomainCounter& counter);

}  // namespace berth
