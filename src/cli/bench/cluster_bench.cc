#include "cli/bench/cluster_bench.h"

#include "base/os/system.h"
#include "cli/output/job_text.h"
#include "cli/output/progress_bar.h"

namespace berth::cli {
namespace {

constexpr int64_t kJobsPerSubmit = 1000;

class Stopwatch {
 public:
  Duration Read() const { return std::chrono::duration_cast<Duration>(SteadyNow() - start_); }

 private:
  SteadyTime start_ = SteadyNow();
};

Result<v1::SubmitResponse> SubmitCopies(const v1::JobSpec& spec, int64_t count, Client& client,
                                        const std::atomic<bool>& stopping) {
  if (stopping) return Error(Code::kCancelled, "stopped");
  v1::SubmitRequest request;
  for (int64_t i = 0; i < count; ++i) *request.add_jobs() = spec;
  return client.Submit(request);
}

Status AwaitSuccess(const v1::WaitRequest& request, const std::string& job_set, Client& client) {
  const ProgressBar bar(request.selection().ids().empty());
  v1::JobCounts counts;
  RETURN_IF_ERROR(client.Wait(request, [&](const v1::WaitResponse& response) {
    counts = response.counts();
    bar.Draw(counts.succeeded(), Total(counts), DescribeCounts(counts));
  }));
  if (counts.succeeded() == Total(counts)) return Ok();
  return Error(Code::kAborted, "{}; for the cause, see: berth jobs --set {}",
               DescribeCounts(counts), job_set);
}

}  // namespace

Result<ClusterBenchResult> Measure(const ClusterBench& bench, Client& client,
                                   const std::atomic<bool>& stopping) {
  ClusterBenchResult figures;
  for (int64_t run = 0; run < bench.runs; ++run) {
    const Time sent = WallNow();
    const Stopwatch watch;
    ASSIGN_OR_RETURN(const auto accepted, SubmitCopies(bench.spec, 1, client, stopping));
    figures.acknowledged.push_back(watch.Read());
    v1::WaitRequest one;
    one.mutable_selection()->add_ids(accepted.jobs(0).id());
    RETURN_IF_ERROR(AwaitSuccess(one, bench.spec.job_set(), client));
    figures.ended.push_back(watch.Read());
    v1::GetJobRequest get;
    get.set_id(accepted.jobs(0).id());
    ASSIGN_OR_RETURN(const v1::Job job, client.GetJob(get));
    figures.started.push_back(FromMicros(job.runs().rbegin()->start_time_us()) - sent);
  }
  for (auto* times : {&figures.acknowledged, &figures.started, &figures.ended})
    std::ranges::sort(*times);

  const Stopwatch watch;
  for (int64_t left = bench.jobs; left > 0; left -= kJobsPerSubmit) {
    RETURN_IF_ERROR(
        SubmitCopies(bench.spec, std::min(left, kJobsPerSubmit), client, stopping).status());
  }
  figures.submits_per_second = static_cast<double>(bench.jobs) / Seconds(watch.Read());
  v1::WaitRequest all;
  all.mutable_selection()->set_job_set(bench.spec.job_set());
  RETURN_IF_ERROR(AwaitSuccess(all, bench.spec.job_set(), client));
  figures.jobs_per_second = static_cast<double>(bench.jobs) / Seconds(watch.Read());
  return figures;
}

}  // namespace berth::cli
