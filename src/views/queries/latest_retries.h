// Finds the latest retries of jobs. Whoever waits for a job that has been retried, or depends on
// it, gets the outcome of its latest retry.
#pragma once

#include <span>

#include "views/queries/selector.h"

namespace berth {

// To replace selected jobs with their latest retries, add `retries` and take away `retried`. A
// retry that was itself retried can be in both lists, and so cancels out.
struct RetryReplacements {
  std::vector<Job> retried;
  std::vector<Job> retries;  // In order of id. Leaves out retries that are selected anyway.
  uint64_t latest = 0;       // The highest submission number among the retries that count.
};

// Looks for retries of the submissions in `numbers`, which must be sorted, and for retries of those
// retries. A retry that the selector's viewer may not see replaces nothing.
Result<RetryReplacements> FindLatestRetries(std::span<const uint64_t> numbers,
                                            const Selector& selector,
                                            const std::shared_ptr<const View>& view,
                                            const History& history);

}  // namespace berth
