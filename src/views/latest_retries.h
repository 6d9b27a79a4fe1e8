// A job that has been retried stands for its latest retry.
#pragma once

#include <span>

#include "views/selector.h"

namespace berth {

// What turns the selected jobs into those that stand for them. A retry that has been retried in
// turn can be in both lists.
struct Replacements {
  std::vector<Job> retried;
  std::vector<Job> retries;  // Those that are not selected themselves, in order of id.
  uint64_t latest = 0;       // The highest number of any retry that counts.
};

// Looks only for the retries of these submissions, which must be in order. A retry that the
// selector's viewer may not see replaces nothing.
Result<Replacements> FindLatestRetries(std::span<const uint64_t> numbers, const Selector& selector,
                                       const std::shared_ptr<const View>& view,
                                       const History& history);

}  // namespace berth
