#include "sim/sampler.h"

#include <algorithm>

#include "scheduler/fairshare/share_tree.h"

namespace berth::sim {
namespace {

constexpr size_t kMaxSamples = 1024;

Sample SampleOf(const View& view, const Outcome& outcome) {
  Sample sample{.allocated = outcome.allocated};
  sample.queues.resize(outcome.queues.size());
  view.state.queues.ForEach([&](const Queue& queue) { sample.queued += queue.queued; });
  const ShareTree tree(view);
  view.scheduler.pools.ForEach([&](const auto& pool) {
    const double weight = static_cast<double>(pool->capacity.cpu_millis) /
                          static_cast<double>(outcome.capacity.cpu_millis);
    double above = 0;
    double below = 0;
    for (size_t at = 0; at < outcome.queues.size(); ++at) {
      const ShareTree::Shares shares =
          tree.SharesOf({pool->name, outcome.queues[at], ShareKind::kOwnJobs});
      sample.queues[at].share += static_cast<float>(weight * shares.actual);
      sample.queues[at].fair_share += static_cast<float>(weight * shares.fair);
      (shares.actual > shares.fair ? above : below) += std::abs(shares.actual - shares.fair);
    }
    // The error is the share that is in the wrong hands: the smaller of the total excess and the
    // total shortfall. A shortfall that no other queue holds is low utilisation, not unfairness.
    sample.fairness_error += weight * std::min(above, below);
  });
  return sample;
}

}  // namespace

void Sampler::SampleUntil(Duration time, const View& view) {
  std::vector<Sample>& samples = outcome_.samples;
  Sample sample = SampleOf(view, outcome_);
  while (IsDueBefore(time)) {
    sample.time = Next();
    samples.push_back(sample);
    if (samples.size() < kMaxSamples) continue;
    for (size_t at = 1; at < kMaxSamples / 2; ++at) samples[at] = std::move(samples[2 * at]);
    samples.resize(kMaxSamples / 2);
    interval_ *= 2;
  }
}

}  // namespace berth::sim
