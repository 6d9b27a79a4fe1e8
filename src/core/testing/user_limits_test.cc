// Limits for each user, and on the number of jobs.
#include "core/testing/test_cluster.h"
#include "scheduler/fairshare/share_tree.h"

namespace berth {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kTwoCpusEach = "user_limits {resource: 'cpu' amount: 2000}";

int64_t RunsOfUser(const TestCluster& cluster, const std::string& owner) {
  int64_t runs = 0;
  cluster.view().state.jobs.ForEach([&](const Job& job) {
    if (job.LiveRun() != nullptr && job.shared().owner == owner) ++runs;
  });
  return runs;
}

TEST(UserLimits, HoldWithAndWithoutFairUsersAndAfterARestart) {
  for (const bool fair : {false, true}) {
    TestCluster cluster;
    cluster.AddNode("n", Host(10));
    cluster.AddQueue("q", 1, fmt::format("fair_users: {} {}", fair, kTwoCpusEach));
    const JobId ada = cluster.Submit({.queue = "q", .count = 5, .owner = "ada", .time = 1h});
    cluster.Submit({.queue = "q", .count = 5, .owner = "bob"});
    EXPECT_EQ(RunsOfUser(cluster, "ada"), 2);
    EXPECT_EQ(RunsOfUser(cluster, "bob"), 2);
    const v1::Explanation why = cluster.Explain(Member(ada, 2));
    EXPECT_EQ(why.reason(),
              "needs 1 CPU, and user ada may hold 2 CPUs in queue 'q', with 2 CPUs in use");
    EXPECT_EQ(why.queued(), 3);
    EXPECT_NE(why.estimate_basis(), v1::ESTIMATE_BASIS_UNSPECIFIED);

    const std::vector<RunId> runs = cluster.RunsOn("n");
    cluster.Restart();
    cluster.Connect("n", {.runs = runs});
    cluster.Finish(ada);
    EXPECT_EQ(RunsOfUser(cluster, "ada"), 2);
  }
}

TEST(UserLimits, CountAllSubqueuesAndCanChangeWhileJobsRun) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  cluster.AddQueue("ml/a");
  cluster.AddQueue("ml/b");
  const JobId first = cluster.Submit({.queue = "ml/a", .count = 4});
  cluster.Submit({.queue = "ml/b", .count = 4});
  cluster.UpdateQueue("ml", kTwoCpusEach);
  cluster.Finish(first);
  cluster.Finish(Member(first, 1));
  EXPECT_THAT(cluster.Running({"ml/a", "ml/b"}), ElementsAre(2, 0));
  cluster.Finish(Member(first, 2));
  EXPECT_THAT(cluster.Running({"ml/a", "ml/b"}), ElementsAre(1, 1));
  cluster.UpdateQueue("ml", "user_limits {resource: 'cpu'}");
  EXPECT_THAT(cluster.Running({"ml/a", "ml/b"}), ElementsAre(1, 3));
}

TEST(UserLimits, LeaveTheOrderOfAQueueAsItIs) {
  TestCluster cluster;
  cluster.AddNode("n", Host(3));
  cluster.AddQueue("q", 1, "user_limits {resource: 'cpu' amount: 9000}");
  cluster.Submit({.queue = "q", .owner = "ada"});
  const JobId busy = cluster.Submit({.queue = "q", .count = 2, .owner = "cy"});
  const JobId older = cluster.Submit({.queue = "q", .owner = "ada"});
  const JobId other = cluster.Submit({.queue = "q", .owner = "bob"});
  const JobId younger = cluster.Submit({.queue = "q", .owner = "ada"});
  cluster.Finish(busy);
  EXPECT_EQ(cluster.NodeOf(older), "n") << "although bob holds less";
  cluster.Finish(Member(busy, 1));
  EXPECT_EQ(cluster.NodeOf(other), "n");
  EXPECT_EQ(cluster.NodeOf(younger), "");
}

TEST(UserLimits, AUserWhoseFirstJobIsBlockedGetsNoTurnAheadOfOthers) {
  TestCluster cluster;
  cluster.AddNode("n", Host(2, 1));
  cluster.AddQueue("q", 1, "user_limits {resource: 'gpu' amount: 1000}");
  cluster.Submit({.queue = "q", .needs = Gpus(1), .owner = "ada"});
  const JobId busy = cluster.Submit({.queue = "q", .owner = "cy"});
  cluster.Submit({.queue = "q", .needs = Gpus(1), .owner = "ada"});
  const JobId other = cluster.Submit({.queue = "q", .owner = "bob"});
  cluster.Submit({.queue = "q", .owner = "ada"});
  EXPECT_EQ(cluster.Explain(other).place(), 1);
  cluster.Finish(busy);
  EXPECT_EQ(cluster.NodeOf(other), "n");
}

TEST(UserLimits, ManyBlockedLanesKeepNobodyFromPreempting) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  cluster.AddQueue("q", 1, kTwoCpusEach);
  cluster.Submit({.queue = "q", .count = 2, .owner = "ada"});
  cluster.Submit({.count = 2, .priority_class = "background"});
  std::vector<TestCluster::Work> blocked(40, {.queue = "q", .owner = "ada"});
  for (size_t at = 0; at < blocked.size(); ++at)
    blocked[at].time = 1h + 1min * static_cast<int>(at);
  ASSERT_OK(cluster.TrySubmit(blocked));
  EXPECT_THAT(cluster.Terminating(), IsEmpty());
  const JobId other = cluster.Submit({.queue = "q", .owner = "bob"});
  EXPECT_EQ(cluster.StopTerminating(), 1);
  EXPECT_EQ(cluster.NodeOf(other), "n");
}

TEST(UserLimits, AnUrgentJobPreemptsOnlyItsOwnersRunsToGetUnderTheLimit) {
  TestCluster cluster;
  cluster.AddNode("n", Host(8));
  cluster.AddQueue("q", 1, kTwoCpusEach);
  const JobId own = cluster.Submit(
      {.queue = "q", .needs = Cpus(2), .owner = "ada", .priority_class = "background"});
  cluster.Submit({.queue = "q", .count = 2, .owner = "bob", .priority_class = "background"});
  cluster.Submit({.queue = "q", .owner = "ada"});
  EXPECT_THAT(cluster.Terminating(), ElementsAre(own));
}

TEST(UserLimits, WhatCannotRunIsNoPartOfTheFairShare) {
  TestCluster cluster;
  cluster.AddNode("n", Host(10));
  cluster.AddQueue("q", 1, kTwoCpusEach);
  cluster.Submit({.queue = "q", .count = 20});
  cluster.Submit({.count = 20});
  const ShareTree shares(cluster.view());
  EXPECT_NEAR(shares.Of("default", "q").fair_share(), 0.2, 1e-6);
  EXPECT_NEAR(shares.Of("default", "default").fair_share(), 0.8, 1e-6);
}

TEST(UserLimits, SmallJobsInAnotherSubqueueDoNotStarveALargeOne) {
  TestCluster cluster;
  cluster.AddNode("n", Host(8));
  cluster.AddQueue("ml", 1, kTwoCpusEach);
  cluster.AddQueue("ml/a");
  cluster.AddQueue("ml/b");
  const JobId small = cluster.Submit({.queue = "ml/a", .count = 3});
  const JobId large = cluster.Submit({.queue = "ml/b", .needs = Cpus(2)});
  cluster.Submit({.queue = "ml/a", .count = 9});
  for (uint32_t index = 0; index < 3; ++index) cluster.Finish(Member(small, index));
  EXPECT_EQ(cluster.NodeOf(large), "n");
}

TEST(JobLimits, AUsersFirstJobKeepsItsPlaceWhileItWaitsForANode) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  cluster.AddQueue("q", 1, "user_limits {resource: 'jobs' amount: 1}");
  const JobId busy = cluster.Submit({});
  const JobId first = cluster.Submit({.queue = "q"});
  const JobId large = cluster.Submit({.queue = "q", .needs = Cpus(4)});
  const JobId small = cluster.Submit({.queue = "q"});
  cluster.Finish(first);
  EXPECT_THAT(cluster.Why(small), HasReason("code: REASON_QUOTA_RESERVED job: '3'"));
  cluster.Finish(busy);
  EXPECT_EQ(cluster.NodeOf(large), "n");
}

TEST(JobLimits, CountAllPoolsTogetherUnlessTheyNameOne) {
  TestCluster cluster;
  cluster.AddNode("a", Host(8), "pool: 'a'");
  cluster.AddNode("b", Host(8), "pool: 'b'");
  cluster.AddQueue(
      "q", 1, "limits {resource: 'jobs' amount: 3} limits {resource: 'jobs' amount: 2 pool: 'a'}");
  const JobId in_a = cluster.Submit({.queue = "q", .count = 2, .where = "pool: 'a'"});
  const JobId in_b = cluster.Submit({.queue = "q", .count = 3, .where = "pool: 'b'"});
  EXPECT_THAT(cluster.Running({"q"}), ElementsAre(3));
  EXPECT_THAT(cluster.Explain(Member(in_b, 1)).reason(),
              HasSubstr("queue 'q' may run 3 jobs at once, with 3 running"));
  cluster.Finish(in_a);
  EXPECT_EQ(cluster.NodeOf(Member(in_b, 1)), "b");
  EXPECT_ERROR(cluster.TrySubmit({{.queue = "q", .gang = "size: 3", .where = "pool: 'a'"}}),
               "it is a gang of 3, and queue 'q' may run 2 jobs at once in pool 'a'");
}

TEST(JobLimits, WhatCouldNeverStartOrWouldLimitNothingIsRefused) {
  TestCluster cluster;
  cluster.AddNode("n", Host(8));
  cluster.AddQueue("q", 1, "user_limits {resource: 'jobs' amount: 2}");
  EXPECT_ERROR(cluster.TrySubmit({{.queue = "q", .gang = "size: 3"}}),
               "it is a gang of 3, and each user may run 2 jobs at once in queue 'q'");
  v1::UpdateQueueRequest change;
  change.set_name("q");
  v1::Limit& limit = *change.add_user_limits();
  limit.set_resource("job");
  limit.set_fraction(0.5);
  EXPECT_ERROR(cluster.core().UpdateQueue(change, "admin"), "gpu, jobs, memory");
  limit.set_resource("jobs");
  EXPECT_ERROR(cluster.core().UpdateQueue(change, "admin"), "jobs: it needs a number");
}

TEST(JobLimits, AGrantCountsAsAJob) {
  TestCluster cluster;
  cluster.AddNode("n", Host(8));
  cluster.AddQueue("q", 1, "user_limits {resource: 'jobs' amount: 2}");
  ASSERT_OK(
      cluster.core().front_ends().AddDemand({TestCluster::Work{.queue = "q"}.ToSpec(), "ada", 5}));
  cluster.Settle();
  EXPECT_EQ(cluster.TakeGrants().size(), 2);
}

TEST(JobLimits, AFrameworkCountsWithItsOwnersJobs) {
  TestCluster cluster;
  cluster.AddNode("n", Host(8));
  cluster.AddQueue("q", 1, "user_limits {resource: 'jobs' amount: 2}");
  cluster.Submit({.queue = "q", .owner = "ada"});
  ASSERT_OK(cluster.core().front_ends().AddDemand({.spec = TestCluster::Work{.queue = "q"}.ToSpec(),
                                                   .owner = "ada",
                                                   .count = 5,
                                                   .sharer = "ada (spark)"}));
  cluster.Settle();
  EXPECT_EQ(cluster.TakeGrants().size(), 1);
}

}  // namespace
}  // namespace berth
