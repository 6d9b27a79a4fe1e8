// How fast a cluster takes, starts and finishes jobs that do nothing.
#pragma once

#include <atomic>
#include <vector>

#include "client/client.h"

namespace berth::cli {

struct ClusterBench {
  // For every job. Its job set must be new.
  v1::JobSpec spec;
  // So many go in one at a time, and then so many at once.
  int64_t runs = 0;
  int64_t jobs = 0;
};

struct ClusterFigures {
  // From just before the submit, for each of the runs, in ascending order. The start is by the
  // node's clock.
  std::vector<Duration> acknowledged, started, ended;
  double submits_per_second = 0;
  double jobs_per_second = 0;
};

// Fails if a job does not succeed. Once `stopping` is set it submits no more.
Result<ClusterFigures> Measure(const ClusterBench& bench, Client& client,
                               const std::atomic<bool>& stopping);

}  // namespace berth::cli
