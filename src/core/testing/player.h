// For tests: lets time pass on a TestCluster, while jobs end by themselves and new ones stream in.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "core/testing/test_cluster.h"

namespace berth {

// It takes over TestCluster::on_batch, and turns the invariants off. Jobs that it has not submitted
// never end. The cluster must outlive it.
class Player {
 public:
  using RunTime = std::function<Duration()>;

  explicit Player(TestCluster& cluster);

  // Each member of an array draws its own run time, and a gang draws one.
  JobId Submit(const TestCluster::Work& work, RunTime run_time);
  JobId Submit(const TestCluster::Work& work, Duration run_time) {
    return Submit(work, [run_time] { return run_time; });
  }
  // Submits this again whenever the last of its jobs has started.
  void AddStream(const TestCluster::Work& work, const RunTime& run_time);

  // Returns as soon as `done` holds, with the time that has passed, or with nothing after `most`.
  std::optional<Duration> PlayUntil(Duration most, const std::function<bool()>& done);
  std::optional<Duration> PlayUntilStart(Duration most, JobId id) {
    return PlayUntil(most, [&] { return !cluster_.job(id).runs().empty(); });
  }
  void Play(Duration time) {
    PlayUntil(time, [] { return false; });
  }

 private:
  struct Stream {
    TestCluster::Work work;
    RunTime run_time;
    JobId last;
  };

  void NoteLaunch(const Job& job);
  void FeedStreams();

  TestCluster& cluster_;
  std::map<uint64_t, RunTime> run_times_;  // By submission.
  std::multimap<Time, RunId> ends_;
  std::vector<Stream> streams_;
};

}  // namespace berth
