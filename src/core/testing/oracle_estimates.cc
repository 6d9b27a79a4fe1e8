#include "core/testing/invariants.h"
#include "core/testing/oracles.h"
#include "scheduler/explain/explainer.h"
#include "scheduler/feasibility/timeline.h"

namespace berth {
namespace {

struct Promise {
  JobId job;
  int runs = 0;  // How many runs the job had had when the promise was made.
  Time time;
};

// The runs that agents could end, by when they reach their limits.
std::multimap<Time, JobId> RunsByEnd(const TestCluster& cluster) {
  std::multimap<Time, JobId> runs;
  cluster.view().state.jobs.ForEach([&](const Job& job) {
    if (job.LiveRun() != nullptr && cluster.view().presence.IsConnected(job.progress().node_id()))
      runs.emplace(job.IsTerminating() ? cluster.now() : Tenancy::Of(job).End(), job.id());
  });
  return runs;
}

Time NextEnd(const TestCluster& cluster) {
  const auto runs = RunsByEnd(cluster);
  return runs.empty() ? Time::max() : runs.begin()->first;
}

std::vector<Promise> CollectPromises(const TestCluster& cluster) {
  std::vector<Promise> promises;
  Explainer explainer(cluster.view());
  const bool something_is_due = NextEnd(cluster) <= cluster.now() || !cluster.Terminating().empty();
  cluster.view().state.jobs.ForEach([&](const Job& record) {
    if (!record.IsReleased()) return;
    for (uint32_t member = 0; member < record.count; ++member) {
      const JobId id = record.range().At(member);
      const v1::Explanation why =
          explainer.Explain(record.Narrowed(JobRange::Of(id)), cluster.now());
      if (why.estimated_start_time_us() == 0) continue;
      const Time time = FromMicros(why.estimated_start_time_us());
      // An estimate of "now" can be early for a gang of unequal members, whose parts are counted
      // separately, or when an overdue run is on a disconnected node, where this test cannot end
      // it.
      EXPECT_TRUE(time > cluster.now() || something_is_due || why.reasons(0).has_resources() ||
                  why.reasons().rbegin()->code() == v1::REASON_HAS_RESERVATION)
          << ShortId(id, true) << " is told to start at once" << Dump(cluster.view());
      if (why.estimate_basis() == v1::ESTIMATE_BASIS_TIME_LIMITS)
        promises.push_back({id, record.runs().size(), time});
    }
  });
  return promises;
}

void EndRunsUntil(TestCluster& cluster, Time time) {
  for (Time next = NextEnd(cluster); next <= time; next = NextEnd(cluster)) {
    if (next > cluster.now()) cluster.Pass(next - cluster.now());
    if (cluster.StopTerminating() > 0 || NextEnd(cluster) > cluster.now()) continue;
    cluster.Finish(RunsByEnd(cluster).begin()->second);
  }
  if (time > cluster.now()) cluster.Pass(time - cluster.now());
}

}  // namespace

int64_t CheckEstimates(TestCluster& cluster) {
  std::vector<Promise> promises = CollectPromises(cluster);
  if (promises.empty()) return 0;
  std::ranges::sort(promises, {}, &Promise::time);
  const Time made = cluster.now();
  const std::string then = Dump(cluster.view());
  for (const Promise& promise : promises) {
    EndRunsUntil(cluster, promise.time);
    EXPECT_GT(cluster.job(promise.job).runs().size(), promise.runs)
        << ShortId(promise.job, true) << " was promised a start within "
        << FormatDuration(promise.time - made) << then << "\nand then" << Dump(cluster.view());
    if (testing::Test::HasFailure()) break;
  }
  return std::ssize(promises);
}

}  // namespace berth
