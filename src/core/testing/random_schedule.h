// For tests: a schedule that fires at random moments of a scenario.
#pragma once

#include <random>

#include "core/testing/test_cluster.h"

namespace berth {

// It has a random stream of its own, so that a scenario's other draws do not depend on it.
class RandomSchedule {
 public:
  explicit RandomSchedule(uint32_t seed) : random_(seed) {}

  // Now and then makes the schedule, removes it, or fires it twice over. Checks that a firing
  // happens once, and is skipped exactly if jobs of an earlier one are live.
  void Act(TestCluster& cluster);

 private:
  void Create(TestCluster& cluster);

  std::mt19937 random_;
};

}  // namespace berth
