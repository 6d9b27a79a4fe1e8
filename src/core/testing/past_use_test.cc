#include "core/testing/player.h"
#include "scheduler/fairshare/share_tree.h"

namespace berth {
namespace {

using namespace std::chrono_literals;
using std::chrono::days;
using testing::DoubleNear;

double PastShareOf(TestCluster& cluster, const std::string& queue, const std::string& user = "") {
  // A submission makes the scheduler look.
  cluster.Cancel(JobRange::Of(cluster.Submit({.needs = Cpus(8), .count = 2, .owner = "onlooker"})));
  return ShareTree(cluster.view()).Of("default", queue, user).past_share();
}

// Ada has had the whole node for a week. Then she and Bob each ask for all of it.
class AfterAWeekOfAda : public testing::Test {
 protected:
  void RunTheWeek(const Policy& policy) {
    cluster_.emplace(policy).AddNode("n", Host(8));
    week_ = cluster_->Submit({.needs = Cpus(8), .owner = "ada"});
    cluster_->Pass(days(7));
    ada_ = cluster_->Submit({.count = 8, .owner = "ada"});
    bob_ = cluster_->Submit({.count = 8, .owner = "bob"});
  }
  int RunsOf(JobId array) {
    int runs = 0;
    for (uint32_t index = 0; index < 8; ++index)
      runs += cluster_->NodeOf(Member(array, index)).empty() ? 0 : 1;
    return runs;
  }

  std::optional<TestCluster> cluster_;
  JobId week_;
  JobId ada_;
  JobId bob_;
};

TEST_F(AfterAWeekOfAda, BobGoesFirstAndWhySaysSo) {
  RunTheWeek({});
  cluster_->Finish(week_);
  EXPECT_EQ(RunsOf(bob_), 8);
  const v1::Explanation why = cluster_->Explain(ada_);
  EXPECT_EQ(why.reasons().rbegin()->code(), v1::REASON_PAST_USE);
  EXPECT_THAT(why.shares().rbegin()->past_share(), DoubleNear(0.5, 0.001));
}

TEST_F(AfterAWeekOfAda, ARestartForgetsNothing) {
  RunTheWeek({});
  cluster_->Cordon(v1::CORDON_KIND_QUEUE, "default");
  cluster_->Finish(week_);
  cluster_->Restart();
  cluster_->Connect("n", {});
  cluster_->Cordon(v1::CORDON_KIND_QUEUE, "default", /*set=*/false);
  EXPECT_EQ(RunsOf(bob_), 8);
}

TEST_F(AfterAWeekOfAda, WithoutAHalfLifeTheyAreEqual) {
  RunTheWeek({.usage_half_life = {}});
  cluster_->Finish(week_);
  EXPECT_EQ(RunsOf(ada_), 4);
  EXPECT_EQ(RunsOf(bob_), 4);
}

TEST(PastUse, ALiveRunCountsAsAnEndedOneDoesAndBothFade) {
  TestCluster cluster({.usage_half_life = days(1)});
  cluster.AddNode("n", Host(8));
  cluster.AddQueue("ml");
  cluster.AddQueue("ml/vision");
  const JobId job = cluster.Submit({.queue = "ml/vision", .needs = Cpus(4)});
  cluster.Pass(days(2));
  EXPECT_THAT(PastShareOf(cluster, "ml"), DoubleNear(0.5 * 0.75, 0.001));
  cluster.Finish(job);
  cluster.Pass(days(1));
  EXPECT_THAT(PastShareOf(cluster, "ml/vision"), DoubleNear(0.25 * 0.75, 0.001));
}

TEST(PastUse, ANewHalfLifeAppliesFromItsChange) {
  PastUse use;
  use.AddRun({"q", "ada", "default"}, Cpus(8), Time(), Time() + days(7));
  use.SetHalfLife(days(1), Time() + days(14));
  std::vector<int64_t> averages;
  use.ForEach(Time() + days(15), [&](const PastUse::Key& /*key*/, const AverageUse& average) {
    averages.push_back(average.Rounded().cpu_millis);
  });
  EXPECT_THAT(averages, testing::ElementsAre(1000));
}

TEST(PastUse, WhoHasUsedMoreDoesNotPreemptThoseThatGoFirst) {
  TestCluster cluster({.min_run_time = {}});
  cluster.AddNode("n", Host(8));
  const JobId week = cluster.Submit({.needs = Cpus(8), .owner = "ada"});
  cluster.Pass(days(7));
  cluster.Finish(week);
  cluster.Submit({.count = 16, .owner = "bob", .preemptible = true});
  cluster.Submit({.count = 16, .owner = "ada", .preemptible = true});
  cluster.Pass(days(1));
  EXPECT_THAT(cluster.Terminating(), testing::IsEmpty());
  // By then Bob's past use has caught up with hers, although nothing else has happened.
  cluster.Pass(days(4));
  EXPECT_THAT(cluster.Terminating(), testing::Not(testing::IsEmpty()));
}

}  // namespace
}  // namespace berth
