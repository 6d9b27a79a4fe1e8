// Brings past use into the scheduler's share tree.
#pragma once

#include "scheduler/nodes/cluster.h"

namespace berth::scheduler {

// Sets ShareUsage::past throughout the pool's tree, from the state's ended runs and the live ones.
// That visits every run, so it is done only a few thousand times in each half-life. In between,
// jobs that start are counted by what they hold. Returns when it is next due, if ever.
//
// It opens an account for everyone with past use, so an account that is opened later has none. It
// must not be called during a pass.
std::optional<Time> RefreshPastUse(const State& state, Cluster& cluster, Pool& pool, Time now);

}  // namespace berth::scheduler
