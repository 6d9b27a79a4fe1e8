#pragma once

#include <array>
#include <deque>
#include <mutex>

#include "berth/v1/trend.pb.h"
#include "views/statistics.h"

namespace berth {

// The whole cluster over time, in a bounded amount of memory. Thread-safe.
class Trend {
 public:
  static constexpr size_t kPointsInALevel = 1440;
  // So many points of one level make one of the next.
  static constexpr size_t kMerged = 12;

  // Adds a point. `waits` are those since the server started.
  void Sample(const View& view, Statistics::Waits waits, Time now);

  // In the most detail that reaches back to then.
  v1::Trend Since(Time since) const;

 private:
  struct Level {
    std::deque<v1::TrendPoint> points;
    size_t added = 0;
  };

  mutable std::mutex mutex_;
  std::array<Level, 3> levels_;
  Statistics::Waits waits_;
};

}  // namespace berth
