#include "views/usage/trend.h"

#include <gtest/gtest.h>

namespace berth {
namespace {

using std::chrono::hours;
using std::chrono::seconds;

// Adds a point every 5 s for `length`. The points alternate between one started job that waited 2
// s, and three that waited 6 s each.
Time Fill(Trend& trend, Duration length) {
  Statistics::Waits waits;
  Time now;
  for (bool is_odd = false; now < Time(length); is_odd = !is_odd) {
    waits = {waits.jobs + (is_odd ? 3 : 1), waits.seconds + (is_odd ? 18 : 2)};
    trend.Sample({}, waits, now += seconds(5));
  }
  return now;
}

TEST(Trend, GivesTheMostDetailThatReachesBackFarEnough) {
  Trend trend;
  const Time now = Fill(trend, hours(30));
  EXPECT_EQ(trend.Since(now - hours(1)).points_size(), 721);
  EXPECT_EQ(trend.Since(now - hours(6)).points_size(), 361);
  EXPECT_EQ(trend.Since(now - hours(100)).points_size(), 150);
}

TEST(Trend, KeepsAllDetailWhileItIsYoung) {
  Trend trend;
  Fill(trend, seconds(50));
  EXPECT_EQ(trend.Since(Time()).points_size(), 10);
}

TEST(Trend, WeighsWaitsByTheirJobs) {
  Trend trend;
  const Time now = Fill(trend, hours(3));
  EXPECT_EQ(trend.Since(now).points(0).mean_wait_us(), 6'000'000);
  const v1::TrendPoint merged = trend.Since(Time()).points(0);
  EXPECT_EQ(merged.started(), 24);
  EXPECT_EQ(merged.mean_wait_us(), 5'000'000);
}

}  // namespace
}  // namespace berth
