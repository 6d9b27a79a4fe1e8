#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

Policy WithSeats(int64_t seats) {
  Policy policy{.min_run_time = {}};
  policy.floating["default"] = {.named = {{"seat", seats}}};
  return policy;
}

Resources Seats(int64_t seats) { return {1000, 0, {{"seat", seats}}}; }

TEST(Limits, AQueueAndItsSubqueuesStayWithinItsLimit) {
  TestCluster cluster;
  cluster.AddNode("n", Host(10));
  cluster.AddQueue("ml", 1, "limits {resource: 'cpu' amount: 4000}");
  cluster.AddQueue("ml/a");
  const JobId own = cluster.Submit({.queue = "ml", .count = 3});
  const JobId below = cluster.Submit({.queue = "ml/a", .count = 9});
  EXPECT_THAT(cluster.Running({"ml", "ml/a"}), ElementsAre(3, 1));
  EXPECT_THAT(
      cluster.Why(Member(below, 1)),
      HasReason("code: REASON_QUOTA queue: 'ml' needed: 1000 available: 4000 in_use: 4000"));
  cluster.Finish(own);
  EXPECT_THAT(cluster.Running({"ml", "ml/a"}), ElementsAre(2, 2));
  cluster.UpdateQueue("ml", "limits {resource: 'cpu' amount: 5000}");
  EXPECT_THAT(cluster.Running({"ml", "ml/a"}), ElementsAre(2, 3));
  cluster.UpdateQueue("ml", "limits {resource: 'cpu'}");
  EXPECT_THAT(cluster.Running({"ml", "ml/a"}), ElementsAre(2, 8));
}

TEST(Limits, ALimitOnOneClassLeavesTheOthersAlone) {
  TestCluster cluster;
  cluster.AddNode("n", Host(10));
  cluster.AddQueue("q", 1, "limits {resource: 'cpu' fraction: 0.2 priority_class: 'urgent'}");
  cluster.Submit({.queue = "q", .count = 9, .priority_class = "urgent"});
  EXPECT_THAT(cluster.Running({"q"}), ElementsAre(2));
  cluster.Submit({.queue = "q", .count = 5});
  EXPECT_THAT(cluster.Running({"q"}), ElementsAre(7));
}

TEST(Limits, AFractionFollowsTheNodesAsTheyReturn) {
  TestCluster cluster;
  cluster.AddNodes(2, Host(4));
  cluster.AddQueue("q", 1, "limits {resource: 'cpu' fraction: 0.5}");
  cluster.Restart();
  cluster.Submit({.queue = "q", .count = 9});
  cluster.Connect("n0", {});
  EXPECT_THAT(cluster.Running({"q"}), ElementsAre(2));
  cluster.Connect("n1", {});
  EXPECT_THAT(cluster.Running({"q"}), ElementsAre(4));
}

TEST(Limits, DefaultMemoryCountsAndSteersAJobToWhereItIsWithinTheLimit) {
  TestCluster cluster;
  cluster.AddQueue("q", 1, fmt::format("limits {{resource: 'memory' amount: {}}}", 8 * kGiB));
  cluster.AddNode("lean", {16'000, 32 * kGiB});
  cluster.AddNode("rich", {4000, 64 * kGiB});
  EXPECT_EQ(cluster.NodeOf(cluster.Submit({.queue = "q"})), "lean");

  const std::string gang = "id: 'g' size: 3";
  const JobId first = cluster.Submit({.queue = "q", .needs = {2000, 3 * kGiB}, .gang = gang});
  cluster.Submit({.queue = "q", .count = 2, .gang = gang});
  EXPECT_THAT(cluster.Why(first),
              HasReason("code: REASON_QUOTA queue: 'q' resource: 'memory' needed: 7516192768 "
                        "available: 8589934592"));
}

TEST(Limits, AClaimThatALimitHeldUpStartsWhenThePoolGrowsAgain) {
  TestCluster cluster;
  cluster.AddQueue("q", 1, "limits {resource: 'cpu' fraction: 0.5}");
  cluster.AddNode("n", Host(2));
  cluster.AddNode("spare", Host(2), "taints {key: 'spare' effect: 'NoSchedule'}");
  cluster.Submit({.needs = Cpus(2), .priority_class = "background", .gang = "size: 1"});
  const JobId urgent = cluster.Submit({.queue = "q", .needs = Cpus(2)});
  cluster.Disconnect("spare");
  cluster.StopTerminating();
  EXPECT_EQ(cluster.NodeOf(urgent), "");
  cluster.Connect("spare", {});
  EXPECT_EQ(cluster.NodeOf(urgent), "n");
}

TEST(Limits, ARateLimitIsNoLongerTheReasonOnceItAllowsAStart) {
  TestCluster cluster;
  cluster.AddNode("n", Host(2));
  cluster.AddQueue("slow", 1, "rate_limit {per_second: 1}");
  const JobId array = cluster.Submit({.queue = "slow", .count = 2});
  cluster.Submit({.count = 2});
  cluster.Pass(1s);
  EXPECT_THAT(cluster.Why(Member(array, 1)),
              HasReason("code: REASON_INSUFFICIENT_RESOURCE resource: 'cpu' node: 'hosts/n'"));
}

TEST(Limits, AFloatingResourceIsLimitedInThePoolAndOnNoNode) {
  TestCluster cluster(WithSeats(3));
  cluster.AddNodes(2, Host(2));
  cluster.AddNode("other", Host(8), "pool: 'other'");
  const JobId array = cluster.Submit({.needs = Seats(1), .count = 5});
  EXPECT_THAT(cluster.Running({"default"}), ElementsAre(3));
  EXPECT_THAT(
      cluster.Why(Member(array, 3)),
      HasReason("code: REASON_QUOTA pool: 'default' resource: 'seat' available: 3 in_use: 3"));
  cluster.Finish(array);
  EXPECT_NE(cluster.NodeOf(Member(array, 3)), "");
}

TEST(Limits, OneOnAnUnknownPoolMustBeAskedForButCanThenBeChanged) {
  TestCluster cluster;
  cluster.AddNode("n", Host(1));
  v1::UpdateQueueRequest change;
  change.set_name("default");
  v1::Limit& limit = *change.add_limits();
  limit.set_resource("cpu");
  limit.set_pool("later");
  limit.set_amount(1000);
  EXPECT_ERROR(cluster.core().UpdateQueue(change, "admin"), "'later' is not one of the pools");
  limit.set_allow_unknown(true);
  EXPECT_FALSE(cluster.core().UpdateQueue(change, "admin")->limits(0).allow_unknown());
  limit.set_allow_unknown(false);
  limit.set_amount(2000);
  EXPECT_EQ(cluster.core().UpdateQueue(change, "admin")->limits(0).amount(), 2000);
}

TEST(Limits, WorkAboveALimitIsRefusedAtOnce) {
  TestCluster cluster(WithSeats(3));
  cluster.AddQueue("q", 1, "limits {resource: 'cpu' amount: 4000}");
  for (int with_nodes = 0; with_nodes < 2; ++with_nodes) {
    EXPECT_ERROR(cluster.TrySubmit({{.queue = "q", .needs = Cpus(5)}}),
                 "it needs 5 CPUs, and queue 'q' may hold 4 CPUs");
    EXPECT_ERROR(cluster.TrySubmit({{.queue = "q", .gang = "size: 6"}}),
                 "it needs 6 CPUs, and queue 'q' may hold 4 CPUs");
    EXPECT_ERROR(cluster.TrySubmit({{.needs = Seats(2), .gang = "size: 2"}}),
                 "it needs 4 of seat, and pool 'default' has 3");
    cluster.AddNode("n", Host(16));
  }
}

TEST(Limits, SmallJobsCannotKeepALargeOneFromALimitedResource) {
  TestCluster cluster(WithSeats(2));
  cluster.AddNode("n", Host(16));
  cluster.AddQueue("small");
  const JobId small = cluster.Submit({.queue = "small", .needs = Seats(1), .count = 2});
  const JobId large = cluster.Submit({.needs = Seats(2)});
  const JobId more = cluster.Submit({.queue = "small", .needs = Seats(1), .count = 9});
  cluster.Finish(small);
  EXPECT_THAT(cluster.Why(more), HasReason("code: REASON_QUOTA_RESERVED job: '2'"));
  cluster.Finish(Member(small, 1));
  EXPECT_EQ(cluster.NodeOf(large), "n");
}

TEST(Limits, ARateLimitAllowsABurstAndThenItsRate) {
  TestCluster cluster;
  cluster.AddNode("n", Host(32));
  cluster.AddQueue("slow", 1, "rate_limit {per_second: 0.5 burst: 3}");
  const JobId array = cluster.Submit({.queue = "slow", .count = 5});
  cluster.Submit({.count = 5});
  EXPECT_THAT(cluster.Running({"slow", "default"}), ElementsAre(3, 5));
  EXPECT_THAT(cluster.Why(Member(array, 4)), HasReason("code: REASON_RATE_LIMIT"));
  EXPECT_EQ(cluster.core().NextDeadline(), SteadyTime(2s));
  cluster.Pass(2s);
  EXPECT_THAT(cluster.Running({"slow"}), ElementsAre(4));
}

TEST(Limits, AGangLargerThanTheBurstStillStarts) {
  Policy policy{.min_run_time = {}};
  policy.rate_limit.set_per_second(1);
  TestCluster cluster(policy);
  cluster.AddNode("n", Host(32));
  cluster.Submit({.gang = "size: 10"});
  const JobId next = cluster.Submit({});
  EXPECT_THAT(cluster.Running({"default"}), ElementsAre(10));
  cluster.Pass(9s);
  EXPECT_EQ(cluster.NodeOf(next), "");
  cluster.Pass(1s);
  EXPECT_EQ(cluster.NodeOf(next), "n");
}

}  // namespace
}  // namespace berth
