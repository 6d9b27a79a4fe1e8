// Benchmarks the core alone, on one thread. It times filling a cluster, and then ROUNDS scheduling
// rounds that each follow the end of one job. It prints JSON; docs/performance.md has the method.
// Usage: bench_core NODES JOBS TOGETHER ROUNDS
#include "core/core.h"

#include <algorithm>
#include <cstdio>
#include <random>

#include "base/limits.h"
#include "base/os/system.h"
#include "model/agent_protocol.h"
#include "timed_scheduler.h"

namespace berth {
namespace {

constexpr int kQueues = 100;
constexpr int kSlice = 512;  // The same as the server's kPlacementsPerSlice.
constexpr int64_t kJobsPerRequest = 1000;

class Bench {
 public:
  // Submits `jobs` jobs. Each `together` consecutive jobs have the same queue and shape.
  void AddWork(int64_t jobs, int64_t together) {
    for (int queue = 0; queue < kQueues; ++queue) {
      v1::Queue settings;
      settings.set_name(fmt::format("queue-{}", queue));
      settings.set_weight(1 + queue % 3);
      BERTH_CHECK(core_.CreateQueue(settings, "bench").ok());
    }
    for (int64_t first = 0; first < jobs; first += kJobsPerRequest) {
      v1::SubmitRequest request;
      for (int64_t job = first; job < first + kJobsPerRequest; ++job) {
        v1::JobSpec& spec = *request.add_jobs();
        if ((job - first) % together != 0) {
          spec = request.jobs(request.jobs_size() - 2);
          continue;
        }
        spec.add_main()->add_command("work");
        spec.set_queue(fmt::format("queue-{}", random_() % kQueues));
        spec.set_preemptible(true);
        // There are 20 amounts of CPU and 50 of memory, which makes 1,000 shapes.
        spec.mutable_resources()->set_cpu_millis(500 * static_cast<int64_t>(1 + random_() % 20));
        spec.mutable_resources()->set_memory_bytes(768 * kMiB *
                                                   static_cast<int64_t>(1 + random_() % 50));
      }
      BERTH_CHECK(core_.Submit(*PrepareSubmit(request, "bench")).ok());
      core_.TakeBatchWithoutView();
    }
  }

  void AddNodes(int64_t nodes) {
    agent::Hello hello;
    hello.set_agent_id("bench");
    hello.set_journal_id("bench");
    for (int64_t index = 0; index < nodes; ++index) {
      v1::NodeSpec& node = *hello.add_nodes();
      node.set_executor("bench");
      node.set_name(std::to_string(index));
      *node.mutable_capacity() = Resources{64'000, 256 * kGiB}.ToMessage();
    }
    core_.agents().Connect(1, hello);
    view_ = core_.TakeBatch().view;
  }

  // Advances the core until it has nothing more to do. Runs that it stops are reported as ended at
  // once. As in the server, each batch comes with a view, which is kept until the next batch.
  void Schedule() {
    for (bool more = true; more;) {
      more = core_.Advance(kSlice);
      const CommitBatch batch = core_.TakeBatch();
      view_ = batch.view;
      for (const auto& [connection, dispatch] : batch.effects) {
        for (const Job& job : dispatch.launches)
          runs_.push_back({job.id(), job.LiveRun()->number()});
        placed_ += static_cast<int64_t>(dispatch.launches.size());
        for (const agent::Stop& stop : dispatch.orders.stops()) {
          End(FromMessage(stop.id()), v1::CAUSE_STOPPED);
          ++preempted_;
          more = true;
        }
      }
    }
  }

  RunId PickRun() {
    while (true) {
      std::swap(runs_[random_() % runs_.size()], runs_.back());
      const RunId run = runs_.back();
      runs_.pop_back();
      const Job* job = core_.state().FindJob(run.job);
      if (job != nullptr && job->LiveRun() != nullptr && job->LiveRun()->number() == run.run)
        return run;
    }
  }

  void End(RunId run, v1::Cause cause) {
    agent::Report report;
    *report.mutable_id() = ToMessage(run);
    report.mutable_end()->set_cause(cause);
    report.mutable_end()->set_exit_code(0);
    core_.agents().Report(1, report);
  }

  void PassTime(Duration time) {
    now_.wall += time;
    now_.steady += time;
    core_.SetTime(now_);
  }

  double Fullness() const {
    Resources allocated;
    core_.state().queues.ForEach([&](const Queue& queue) { allocated.Add(queue.allocated); });
    return DominantShare(allocated, core_.state().known_capacity);
  }
  double TakeSecondsInScheduler() {
    return std::chrono::duration<double>(std::exchange(in_scheduler_, {})).count();
  }
  int64_t placed() const { return placed_; }
  int64_t preempted() const { return preempted_; }

 private:
  std::mt19937_64 random_{1};
  Now now_{.wall = FromMicros(1)};
  TimedScheduler::Clock::duration in_scheduler_{};
  Core core_{Model(), Presence(), Policy(), now_, [this](const State& state, auto policy) {
               return std::make_unique<TimedScheduler>(Scheduler::Make(state, std::move(policy)),
                                                       in_scheduler_);
             }};
  std::shared_ptr<const View> view_;
  std::vector<RunId> runs_;
  int64_t placed_ = 0;
  int64_t preempted_ = 0;
};

template <class Action>
double SecondsOf(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void Measure(int64_t nodes, int64_t jobs, int64_t together, int64_t rounds) {
  Bench bench;
  bench.AddWork(jobs, together);
  bench.AddNodes(nodes);
  bench.TakeSecondsInScheduler();
  const double fill = SecondsOf([&] { bench.Schedule(); });
  const double in_scheduler = bench.TakeSecondsInScheduler();
  const int64_t filled = bench.placed();
  const double fullness = bench.Fullness();

  std::vector<double> times;
  for (int64_t round = 0; round < rounds; ++round) {
    const RunId run = bench.PickRun();
    bench.PassTime(std::chrono::milliseconds(10));
    times.push_back(SecondsOf([&] {
      bench.End(run, v1::CAUSE_EXITED);
      bench.Schedule();
    }));
  }
  std::ranges::sort(times);
  fmt::print(R"({{"filled": {}, "fill_seconds": {}, "scheduler_seconds": {}, "fullness": {}, )"
             R"( "round_median_seconds": {}, )"
             R"("round_p99_seconds": {}, "placed_in_rounds": {}, "preempted": {}}})"
             "\n",
             filled, fill, in_scheduler, fullness, times[times.size() / 2],
             times[times.size() * 99 / 100], bench.placed() - filled, bench.preempted());
  std::fflush(stdout);
  // Skip the destructors, because freeing millions of jobs would only take time.
  std::_Exit(0);
}

}  // namespace
}  // namespace berth

int main(int argc, char** argv) {
  std::vector<int64_t> numbers;
  for (const char* word : std::span(argv, argc).subspan(1))
    numbers.push_back(berth::ParseInteger<int64_t>(word).value_or(0));
  if (numbers.size() != 4 || std::ranges::min(numbers) < 1) {
    std::fputs("Usage: bench_core NODES JOBS TOGETHER ROUNDS\n", stderr);
    return 2;
  }
  berth::Measure(numbers[0], numbers[1], numbers[2], numbers[3]);
}
