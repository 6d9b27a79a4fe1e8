// Random streams of jobs that never let up. No job starves, and no room stays idle for long.
#include <cmath>
#include <random>

#include "core/testing/invariants.h"
#include "core/testing/obvious_model.h"
#include "core/testing/player.h"
#include "core/testing/seeds.h"

namespace berth {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTestPatience = 10min;
constexpr Duration kLongestRun = 4min;
constexpr int64_t kNodeCpus = 4;

class BusyCluster {
 public:
  explicit BusyCluster(uint32_t seed) : random_(seed), nodes_(2 + Below(4)) {
    cluster_.AddNodes(static_cast<int>(nodes_), Host(kNodeCpus));
    cluster_.AddNode("gpu", Host(kNodeCpus, 2));
    // Some owners have earned short predictions for what never ends.
    if (OneIn(2)) cluster_.Finish(cluster_.Submit({}));
    endless_ = Below(nodes_);
    for (uint32_t node = 0; node < endless_; ++node)
      cluster_.Submit(
          {.where = fmt::format("node_selector {{key: 'berth/node' value: 'n{}'}}", node)});
    for (uint32_t left = 1 + Below(3); left > 0; --left) {
      player_.AddStream({.needs = OneIn(5) ? Gpus(1) : Cpus(1 + Below(2)),
                         .count = 1 + Below(6),
                         .owner = AnyOwner(),
                         .command = fmt::format("stream{}", left),
                         .time = AnyLimit()},
                        AnyRunTime());
    }
  }

  // Submits a large job. Returns it if it fits beside the endless jobs.
  std::optional<JobId> SubmitLargeJob() {
    TestCluster::Work work{
        .needs = Cpus(kNodeCpus), .owner = AnyOwner(), .command = "large", .time = AnyLimit()};
    const uint32_t members = OneIn(2) ? 1 : 1 + Below(nodes_);
    if (members > 1) work.gang = fmt::format("size: {}", members);
    if (members == 1 && OneIn(3)) work.needs.gpu_millis = 2 * kWholeGpu;
    const JobId id = player_.Submit(work, AnyRunTime());
    return members <= nodes_ - endless_ ? std::optional(id) : std::nullopt;
  }

  // Plays until `done`, and checks on the way that no single job waits for long beside room that
  // would hold it.
  bool PlayUntil(Duration most, const std::function<bool()>& done) {
    return player_
        .PlayUntil(most,
                   [&] {
                     CheckIdling();
                     return done();
                   })
        .has_value();
  }

  TestCluster& cluster() { return cluster_; }

 private:
  uint32_t Below(uint32_t limit) { return random_() % limit; }
  bool OneIn(uint32_t chances) { return Below(chances) == 0; }
  std::string AnyOwner() { return std::array{"user", "ada", "bob"}.at(Below(3)); }
  Duration AnyLimit() { return OneIn(3) ? kLongestRun : Duration(); }

  // Around a typical length, by up to a factor of 1, 3 or 30 either way.
  Player::RunTime AnyRunTime() {
    return [this, typical = 10.0 + Below(60), spread = std::array{1.0, 3.0, 30.0}.at(Below(3))] {
      const double seconds = typical * std::pow(spread, Below(201) / 100.0 - 1);
      return std::min<Duration>(1s * static_cast<int64_t>(std::ceil(seconds)), kLongestRun);
    };
  }

  void CheckIdling() {
    const State& state = cluster_.view().state;
    std::map<std::pair<JobId, NodeId>, Time> idle;
    state.jobs.ForEach([&](const Job& job) {
      if (!job.IsReleased() || job.shared().gang != nullptr) return;
      state.nodes.ForEach([&](const Node& node) {
        const Requirements& needs = job.needs();
        if ((node.capacity().gpu_millis > 0) != (needs.resources.gpu_millis > 0) ||
            !Available::Of(node).Fits(NodeRequest::On(needs, node.capacity())))
          return;
        const auto known = idle_since_.find({job.id(), node.id()});
        const Time since = idle[{job.id(), node.id()}] =
            known != idle_since_.end() ? known->second : cluster_.now();
        EXPECT_LE(cluster_.now() - since, 2 * kTestPatience)
            << ShortId(job.id(), true) << " fits on " << node.name() << Dump(cluster_.view());
      });
    });
    idle_since_ = std::move(idle);
  }

  std::mt19937 random_;
  uint32_t nodes_;
  uint32_t endless_ = 0;
  TestCluster cluster_{{.patience = kTestPatience}};
  Player player_{cluster_};
  std::map<std::pair<JobId, NodeId>, Time> idle_since_;
};

TEST(Random, NoJobStarvesAndNoRoomStaysIdle) {
  int64_t started = 0;
  ForEachSeed(20, [&](uint32_t seed) {
    BusyCluster busy(seed);
    std::vector<JobId> awaited;
    for (int left = 4; left > 0; --left) {
      busy.PlayUntil(3min, [] { return false; });
      if (const std::optional<JobId> id = busy.SubmitLargeJob()) awaited.push_back(*id);
    }
    const auto has_started = [&](JobId id) { return !busy.cluster().job(id).runs().empty(); };
    EXPECT_TRUE(busy.PlayUntil(6 * kTestPatience, [&] {
      return std::ranges::all_of(awaited, has_started);
    })) << Dump(busy.cluster().view());
    busy.PlayUntil(3 * kTestPatience, [] { return false; });
    started += std::ranges::count_if(awaited, has_started);
  });
  EXPECT_GT(started, 0);
}

}  // namespace
}  // namespace berth
