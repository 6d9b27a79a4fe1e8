#include "scheduler/backlog/job_order.h"

#include <algorithm>

#include "scheduler/feasibility/timeline.h"

namespace berth::scheduler {
namespace {

// A job that takes the whole cluster is put off by so many of its run times more than a tiny one,
// which is put off by one.
constexpr double kRunTimesForWholeCluster = 64;
constexpr std::chrono::hours kLongestPostponement(48);

}  // namespace

Time DeadlineOf(const State& state, const Submission& submission, Time since,
                const Prediction& prediction, const Resources& size) {
  if (prediction.source < Prediction::Source::kSameUser) return since;
  const Duration run_time =
      ExpectedRunTime(submission.shared->needs->time_limit, prediction.run_time).first;
  const double times = 1 + kRunTimesForWholeCluster * DominantShare(size, state.known_capacity);
  return since + std::chrono::duration_cast<Duration>(std::min<std::chrono::duration<double>>(
                     run_time * times, kLongestPostponement));
}

}  // namespace berth::scheduler
