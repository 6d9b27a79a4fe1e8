#include "core/testing/player.h"

namespace berth {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

class Predictions : public testing::Test {
 protected:
  Predictions() { cluster_.AddNode("n", Host(4)); }

  void Ran(const TestCluster::Work& work, Duration time) {
    const JobId id = cluster_.Submit(work);
    cluster_.Pass(time);
    cluster_.Finish(id);
  }

  Duration PredictionFor(const TestCluster::Work& work) {
    const JobId id = cluster_.Submit(work);
    const Duration time =
        cluster_.view().state.run_times.Predict(*cluster_.job(id).submission).run_time;
    // A preempted run teaches nothing.
    cluster_.Cordon(v1::CORDON_KIND_QUEUE, "default");
    cluster_.Preempt(JobRange::Of(id));
    cluster_.StopTerminating();
    cluster_.Cancel(JobRange::Of(id));
    cluster_.Cordon(v1::CORDON_KIND_QUEUE, "default", /*set=*/false);
    return time;
  }

  TestCluster cluster_;
};

TEST_F(Predictions, TheClosestKindOfJobDecides) {
  EXPECT_EQ(PredictionFor({}), 0s);
  Ran({.command = "train"}, 10h);
  Ran({.command = "train"}, 6h);
  Ran({.needs = Cpus(2), .command = "train"}, 2h);
  Ran({.command = "a", .more = "name: 'plot-1'"}, 1min);
  Ran({.command = "true"}, 1s);
  EXPECT_EQ(PredictionFor({.command = "train"}), 8h);
  EXPECT_EQ(PredictionFor({.needs = Cpus(3), .command = "train"}), 4h);
  EXPECT_EQ(PredictionFor({.command = "b", .more = "name: 'plot-27'"}), 1min);
  EXPECT_EQ(PredictionFor({.command = "new"}), 31s);
  EXPECT_EQ(PredictionFor({.owner = "ada"}), 31s);
  EXPECT_EQ(PredictionFor({.owner = "ada", .time = 1h}), 0s);
}

TEST_F(Predictions, AnArraysOwnMembersComeFirstAndSurviveARestart) {
  const JobId array = cluster_.Submit({.needs = Cpus(3), .count = 3});
  cluster_.Pass(1h);
  cluster_.Finish(array);
  Ran({}, 1s);
  cluster_.Restart();
  EXPECT_EQ(cluster_.Explain(Member(array, 2)).predicted_run_time_ms(), Millis(1h));
}

TEST_F(Predictions, AShortJobPassesALongOneButNotForEver) {
  Ran({.needs = Cpus(4), .command = "long"}, 10min);
  Ran({.needs = Cpus(4), .command = "short"}, 1min);
  const JobId first = cluster_.Submit({.needs = Cpus(4), .owner = "ada"});
  const JobId slow = cluster_.Submit({.needs = Cpus(4), .command = "long"});
  const JobId quick = cluster_.Submit({.needs = Cpus(4), .command = "short"});
  EXPECT_EQ(cluster_.Explain(quick).place(), 1);
  cluster_.Finish(first);
  EXPECT_EQ(cluster_.NodeOf(quick), "n");

  cluster_.Pass(1min);
  cluster_.Finish(quick);
  cluster_.Cancel(JobRange::Of(slow));
  cluster_.Finish(slow);
  Ran({.needs = Cpus(4), .command = "long"}, 10min);
  Player player(cluster_);
  player.AddStream({.needs = Cpus(4), .command = "short"}, [] { return 1min; });
  EXPECT_THAT(player.PlayUntilStart(24h, cluster_.Submit({.needs = Cpus(4), .command = "long"})),
              testing::Optional(testing::AllOf(testing::Gt(10min), testing::Lt(6h))));
}

TEST_F(Predictions, TheyDecideBackfillAndNeverEndAJob) {
  Ran({.command = "short"}, 1min);
  Ran({.command = "long"}, 5h);
  cluster_.Submit({.needs = Cpus(2), .owner = "ada", .time = 1h});
  cluster_.Submit({.needs = Cpus(4), .owner = "bob", .time = 1h});
  const JobId slow = cluster_.Submit({.command = "long"});
  const JobId quick = cluster_.Submit({.command = "short"});
  EXPECT_EQ(cluster_.NodeOf(slow), "");
  EXPECT_EQ(cluster_.NodeOf(quick), "n");
  cluster_.Pass(1000h);
  EXPECT_EQ(cluster_.NodeOf(quick), "n");
  EXPECT_THAT(cluster_.Terminating(), testing::IsEmpty());
}

// The example in docs/scheduling.md, up to 14:00.
class ManualsExample : public testing::Test {
 protected:
  ManualsExample() {
    cluster_.AddNode("tenth", Host(8));
    for (const auto& [command, time] :
         {std::pair("a", 120min), {"c", 60min}, {"d", 180min}, {"e", 20min}}) {
      const JobId id = SubmitAsAna(command);
      cluster_.Pass(time);
      cluster_.Finish(id);
    }
    a_ = SubmitAsAna("a");
    for (int node = 1; node <= 9; ++node) {
      cluster_.AddNode(fmt::format("n{}", node), Host(8));
      cluster_.Submit({.needs = Cpus(8), .owner = "others", .time = 24h});
    }
  }

  JobId SubmitAsAna(const std::string& command) {
    return cluster_.Submit(
        {.needs = Cpus(command == "a" ? 6 : 2), .owner = "ana", .command = command});
  }

  void SetUp() override {
    b_ = cluster_.Submit({.needs = Cpus(8), .owner = "ben"});
    cluster_.Pass(10min);
    const JobId c = SubmitAsAna("c");
    ASSERT_EQ(cluster_.NodeOf(c), "tenth");
    cluster_.Pass(60min);
    cluster_.Finish(c);
    cluster_.Pass(10min);
    d_ = SubmitAsAna("d");
    cluster_.Pass(5min);
    const JobId e = SubmitAsAna("e");
    ASSERT_EQ(cluster_.NodeOf(e), "tenth");
    cluster_.Pass(20min);
    cluster_.Finish(e);
    cluster_.Pass(15min - 1s);
    ASSERT_EQ(cluster_.NodeOf(d_), "");
  }

  TestCluster cluster_;
  JobId a_;
  JobId b_;
  JobId d_;
};

TEST_F(ManualsExample, TheLargeJobStartsAsPredicted) {
  cluster_.Finish(a_);
  EXPECT_EQ(cluster_.NodeOf(b_), "tenth");
}

TEST_F(ManualsExample, AReservationEndsWhenItsStartBecomesAGuess) {
  cluster_.Pass(2s);
  EXPECT_EQ(cluster_.NodeOf(d_), "tenth");
}

TEST(PredictionsOfOthers, FalseOnesStopBuyingReservedRoom) {
  TestCluster cluster;
  cluster.AddNode("n", Host(8));
  cluster.Finish(cluster.Submit({.owner = "eve"}));
  const JobId others = cluster.Submit({.count = 3, .owner = "ada", .time = 1h});
  const JobId large = cluster.Submit({.needs = Cpus(8), .owner = "bob", .time = 1h});
  const JobId cheats = cluster.Submit({.count = 8, .owner = "eve"});
  EXPECT_EQ(cluster.NodeOf(Member(cheats, 4)), "n");
  cluster.Pass(1min);
  cluster.Finish(others);
  EXPECT_THAT(cluster.Why(Member(cheats, 5)),
              HasReason(fmt::format("code: REASON_RESERVED job: '{}'", large.number)));
}

TEST(PredictionsOfOthers, ShortJobsGetNoMoreThanAFairShare) {
  TestCluster cluster;
  Player player(cluster);
  cluster.AddQueue("short");
  cluster.AddQueue("long");
  cluster.AddNodes(2, Host(4));
  player.AddStream({.queue = "short", .count = 20, .owner = "ada"}, [] { return 10s; });
  player.AddStream({.queue = "long", .count = 20, .owner = "bob"}, [] { return 5min; });
  for (int check = 0; check < 5; ++check) {
    player.Play(4min);
    EXPECT_THAT(cluster.Running({"short", "long"}), ElementsAre(4, 4));
  }
}

TEST(PredictionsOfOthers, AnOverdueBacklogGetsNoMoreEither) {
  TestCluster cluster({.usage_half_life = {}});
  Player player(cluster);
  cluster.AddQueue("old");
  cluster.AddQueue("new");
  cluster.AddNodes(2, Host(4));
  player.Submit({.queue = "old", .needs = Cpus(2), .count = 100'000, .owner = "ada"}, 1h);
  player.Play(61h);
  player.AddStream({.queue = "new", .count = 20, .owner = "bob"}, [] { return 50min; });
  int64_t held = 0;
  for (int hour = 0; hour < 100; ++hour) {
    player.Play(1h);
    held += cluster.Running({"new"}).front();
  }
  EXPECT_NEAR(static_cast<double>(held) / 100, 4, 0.5);
}

TEST_F(Predictions, AnEstimateThatRestsOnThemIsARange) {
  Ran({.needs = Cpus(4)}, 1h);
  cluster_.Submit({.needs = Cpus(4)});
  const JobId first = cluster_.Submit({.needs = Cpus(4)});
  const JobId second = cluster_.Submit({.needs = Cpus(4)});
  const v1::Explanation why = cluster_.Explain(second);
  EXPECT_EQ(why.estimate_basis(), v1::ESTIMATE_BASIS_PREDICTIONS);
  EXPECT_EQ(why.estimated_start_time_us(), Micros(cluster_.now() + 2h));
  EXPECT_LT(why.earliest_start_time_us(), why.estimated_start_time_us());
  EXPECT_GT(why.latest_start_time_us(), why.estimated_start_time_us());

  // A run that has outlived its prediction is expected to last as long again.
  cluster_.Pass(3h);
  EXPECT_EQ(cluster_.Explain(first).estimated_start_time_us(), Micros(cluster_.now() + 3h));
}

TEST_F(Predictions, JobsThatAreHeldOrLimitedHaveEstimatesToo) {
  cluster_.AddQueue("capped", 1, "limits {resource: 'cpu' amount: 1000}");
  Ran({}, 1h);
  const auto wait_of = [&](JobId id) {
    return FromMicros(cluster_.Explain(id).estimated_start_time_us()) - cluster_.now();
  };
  const JobId limited = cluster_.Submit({.queue = "capped", .count = 3});
  EXPECT_EQ(wait_of(Member(limited, 2)), 2h);
  const JobId capped = cluster_.Submit({.count = 5, .more = "at_once: 2"});
  EXPECT_EQ(wait_of(Member(capped, 4)), 2h);
  EXPECT_EQ(
      wait_of(cluster_.Submit({.more = fmt::format("dependencies {{id: '{}'}}", limited.number)})),
      3h);
}

}  // namespace
}  // namespace berth
