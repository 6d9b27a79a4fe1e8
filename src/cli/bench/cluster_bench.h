// Measures how fast a cluster accepts, starts and finishes jobs that do nothing.
#pragma once

#include <atomic>
#include <vector>

#include "client/client.h"

namespace berth::cli {

struct ClusterBench {
  // The spec of every job. Its job set must not have been used before.
  v1::JobSpec spec;
  // First `runs` jobs are run one after another, to measure latency. Then `jobs` jobs are submitted
  // at once, to measure throughput.
  int64_t runs = 0;
  int64_t jobs = 0;
};

struct ClusterBenchResult {
  // The latencies of the `runs` jobs, each from just before its submit, sorted in ascending order.
  // `started` depends on the node's clock.
  std::vector<Duration> acknowledged, started, ended;
  double submits_per_second = 0;
  double jobs_per_second = 0;
};

// Fails if any job does not succeed. Once `stopping` is set, it submits no more jobs. It cancels
// none, which is left to the caller.
Result<ClusterBenchResult> Measure(const ClusterBench& bench, Client& client,
                                   const std::atomic<bool>& stopping);

}  // namespace berth::cli
