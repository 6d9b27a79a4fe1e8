#include "views/usage/trend.h"

#include <cmath>

#include "views/queries/describe_cluster.h"

namespace berth {
namespace {

double PartOf(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

Duration OldestQueued(const State& state, Time now) {
  Time oldest = now;
  state.jobs.Scan({}, [&](const Job& job) {
    if (job.IsReleased()) oldest = std::min(job.submission->time, now);
    return !job.IsReleased();
  });
  return now - oldest;
}

v1::TrendPoint MergeLast(const std::deque<v1::TrendPoint>& points, size_t count) {
  v1::TrendPoint merged;
  const auto parts = static_cast<double>(count);
  double waited_us = 0;
  for (size_t at = points.size() - count; at < points.size(); ++at) {
    const v1::TrendPoint& point = points[at];
    merged.set_point_time_us(point.point_time_us());
    merged.set_queued(merged.queued() + point.queued() / parts);
    merged.set_runs(merged.runs() + point.runs() / parts);
    merged.set_cpu(merged.cpu() + point.cpu() / parts);
    merged.set_memory(merged.memory() + point.memory() / parts);
    merged.set_gpu(merged.gpu() + point.gpu() / parts);
    merged.set_started(merged.started() + point.started());
    merged.set_oldest_queued_us(std::max(merged.oldest_queued_us(), point.oldest_queued_us()));
    waited_us += static_cast<double>(point.started()) * static_cast<double>(point.mean_wait_us());
  }
  if (merged.started() > 0)
    merged.set_mean_wait_us(std::llround(waited_us / static_cast<double>(merged.started())));
  return merged;
}

}  // namespace

void Trend::Sample(const View& view, Statistics::Waits waits, Time now) {
  v1::ServerStatus cluster;
  DescribeCluster(view, cluster);
  const v1::Resources& held = cluster.allocated();
  v1::TrendPoint point;
  point.set_point_time_us(Micros(now));
  point.set_queued(static_cast<double>(cluster.queued()));
  point.set_runs(static_cast<double>(cluster.runs()));
  point.set_cpu(PartOf(held.cpu_millis(), cluster.capacity().cpu_millis()));
  point.set_memory(PartOf(held.memory_bytes(), cluster.capacity().memory_bytes()));
  point.set_gpu(PartOf(held.gpu_millis(), cluster.capacity().gpu_millis()));
  if (cluster.queued() > 0) point.set_oldest_queued_us(OldestQueued(view.state, now).count());

  const std::lock_guard lock(mutex_);
  point.set_started(waits.jobs - waits_.jobs);
  if (point.started() > 0) {
    point.set_mean_wait_us(std::llround(1e6 * (waits.seconds - waits_.seconds) /
                                        static_cast<double>(point.started())));
  }
  waits_ = waits;
  for (Level& level : levels_) {
    level.points.push_back(point);
    if (level.points.size() > kPointsPerLevel) level.points.pop_front();
    if (++level.added % kPointsMerged != 0) break;
    point = MergeLast(level.points, kPointsMerged);
  }
}

v1::Trend Trend::Since(Time since) const {
  const std::lock_guard lock(mutex_);
  const auto* level = std::find_if(levels_.begin(), levels_.end() - 1, [&](const Level& one) {
    return one.added <= kPointsPerLevel || one.points.front().point_time_us() <= Micros(since);
  });
  v1::Trend trend;
  for (const v1::TrendPoint& point : level->points) {
    if (point.point_time_us() >= Micros(since)) *trend.add_points() = point;
  }
  return trend;
}

}  // namespace berth
