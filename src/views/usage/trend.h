// The cluster's recent load as a time series, for the web UI's charts.
#pragma once

#include <array>
#include <deque>
#include <mutex>

#include "berth/v1/trend.pb.h"
#include "views/usage/statistics.h"

namespace berth {

// Keeps samples at three resolutions, in bounded memory. With a sample every 5 s, the levels have a
// point every 5 s for 2 hours, every minute for a day, and every 12 minutes for 12 days.
// Thread-safe.
class Trend {
 public:
  static constexpr size_t kPointsPerLevel = 1440;
  // This many points of one level are merged into one point of the next.
  static constexpr size_t kPointsMerged = 12;

  // Adds a point for `now`. `waits` are the totals since the server started.
  void Sample(const View& view, Statistics::Waits waits, Time now);

  // Returns the points from `since` on, at the finest resolution that reaches back that far.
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
