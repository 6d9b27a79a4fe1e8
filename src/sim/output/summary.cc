#include "sim/output/summary.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace berth::sim {
namespace {

using Summary = v1::SimulationSummary;

// The bound in "bounded slowdown". Without it, any wait of a very short job would dominate the
// mean.
constexpr double kMinRunSeconds = 10;

double Ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

Summary::Waits Describe(std::vector<double>& seconds) {
  Summary::Waits waits;
  if (seconds.empty()) return waits;
  std::ranges::sort(seconds);
  const auto count = static_cast<double>(seconds.size());
  const auto quantile = [&](double part) {
    return seconds[static_cast<size_t>(std::ceil(part * count)) - 1];
  };
  waits.set_mean_seconds(std::accumulate(seconds.begin(), seconds.end(), 0.0) / count);
  waits.set_median_seconds(quantile(0.5));
  waits.set_p99_seconds(quantile(0.99));
  waits.set_longest_seconds(seconds.back());
  return waits;
}

Summary::Fractions FractionsOf(const Usage& usage, const Resources& capacity, double seconds) {
  Summary::Fractions fractions;
  fractions.set_cpu(Ratio(usage.cpu, seconds * static_cast<double>(capacity.cpu_millis)));
  fractions.set_memory(Ratio(usage.memory, seconds * static_cast<double>(capacity.memory_bytes)));
  fractions.set_gpu(Ratio(usage.gpu, seconds * static_cast<double>(capacity.gpu_millis)));
  return fractions;
}

void SummarizeJobs(const Workload& workload, const Outcome& outcome, Summary& summary) {
  std::vector<int> queue_of;
  queue_of.reserve(workload.batches.size());
  for (const JobBatch& batch : workload.batches) {
    queue_of.push_back(static_cast<int>(
        std::ranges::lower_bound(outcome.queues, batch.spec->queue()) - outcome.queues.begin()));
  }
  std::vector<double> all;
  std::vector<std::vector<double>> by_queue(outcome.queues.size());
  double slowdowns = 0;
  for (const JobOutcome& job : outcome.jobs) {
    Summary::OfQueue& queue = *summary.mutable_queues(queue_of[job.batch]);
    queue.set_jobs(queue.jobs() + 1);
    queue.set_preemptions(queue.preemptions() + job.preemptions);
    summary.set_preemptions(summary.preemptions() + job.preemptions);
    if (job.state == JobOutcome::State::kRefused) summary.set_refused(summary.refused() + 1);
    const auto wait = WaitSeconds(job);
    if (!wait) continue;
    all.push_back(*wait);
    by_queue[queue_of[job.batch]].push_back(*wait);
    if (job.state != JobOutcome::State::kSucceeded) continue;
    summary.set_succeeded(summary.succeeded() + 1);
    const double run = Seconds(job.ended - job.started);
    slowdowns += std::max(1.0, (*wait + run) / std::max(run, kMinRunSeconds));
  }
  summary.set_started(static_cast<int64_t>(all.size()));
  summary.set_mean_bounded_slowdown(Ratio(slowdowns, static_cast<double>(summary.succeeded())));
  *summary.mutable_waits() = Describe(all);
  for (int at = 0; at < summary.queues_size(); ++at)
    *summary.mutable_queues(at)->mutable_waits() = Describe(by_queue[at]);
}

Summary::Estimates SummarizeEstimates(const Outcome& outcome) {
  std::vector<double> widths;
  double within = 0;
  for (const auto& [at, earliest, latest] : outcome.estimates) {
    const JobOutcome& job = outcome.jobs[at];
    if (!WaitSeconds(job) || job.preemptions > 0) continue;
    widths.push_back(Seconds(latest - earliest));
    within += earliest <= job.started && job.started <= latest ? 1 : 0;
  }
  Summary::Estimates estimates;
  estimates.set_jobs(std::ssize(widths));
  estimates.set_within_range(Ratio(within, static_cast<double>(widths.size())));
  estimates.set_median_width_seconds(Describe(widths).median_seconds());
  return estimates;
}

}  // namespace

std::optional<double> WaitSeconds(const JobOutcome& job) {
  if (job.state != JobOutcome::State::kRunning && job.state != JobOutcome::State::kSucceeded)
    return std::nullopt;
  return Seconds(job.started - job.submitted);
}

Summary::Fractions FractionsOf(const Resources& allocated, const Resources& capacity) {
  return FractionsOf(
      {static_cast<double>(allocated.cpu_millis), static_cast<double>(allocated.memory_bytes),
       static_cast<double>(allocated.gpu_millis)},
      capacity, 1);
}

Summary Summarize(const Workload& workload, const Outcome& outcome) {
  Summary summary;
  summary.set_nodes(workload.processors.value_or(std::ssize(workload.nodes)));
  summary.set_jobs(static_cast<int64_t>(outcome.jobs.size()));
  summary.set_span_seconds(Seconds(outcome.end - outcome.start));
  *summary.mutable_utilisation() =
      FractionsOf(outcome.usage, outcome.capacity, summary.span_seconds());
  *summary.mutable_allocated_at_end() = FractionsOf(outcome.allocated, outcome.capacity);
  summary.set_preempted_cpu_seconds(outcome.preempted_cpu_seconds);
  summary.mutable_reservations()->Add(outcome.reservations.begin(), outcome.reservations.end());
  for (const std::string& name : outcome.queues) summary.add_queues()->set_name(name);
  SummarizeJobs(workload, outcome, summary);
  summary.mutable_levels()->Add(outcome.levels.begin(), outcome.levels.end());
  if (workload.asks_for_estimates) *summary.mutable_estimates() = SummarizeEstimates(outcome);

  const auto samples = static_cast<double>(outcome.samples.size());
  for (const Sample& sample : outcome.samples) {
    summary.set_fairness_error(summary.fairness_error() + sample.fairness_error / samples);
    for (int at = 0; at < summary.queues_size(); ++at) {
      Summary::OfQueue& queue = *summary.mutable_queues(at);
      queue.set_mean_share(queue.mean_share() + sample.queues[at].share / samples);
      queue.set_mean_fair_share(queue.mean_fair_share() + sample.queues[at].fair_share / samples);
    }
  }
  return summary;
}

}  // namespace berth::sim
