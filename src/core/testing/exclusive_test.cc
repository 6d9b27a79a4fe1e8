// Jobs that have a whole node to themselves.
#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using namespace std::chrono_literals;

TestCluster::Work Exclusive(TestCluster::Work work = {}) {
  work.more = "exclusive: true";
  return work;
}

TEST(ExclusiveJob, TakesTheSmallestNodeThatFitsAndHoldsAllOfIt) {
  TestCluster cluster;
  cluster.AddNode("large", Host(16));
  cluster.AddNode("medium", Host(8));
  cluster.AddNode("small", Host(2));
  const JobId job = cluster.Submit(Exclusive({.needs = Cpus(3)}));
  EXPECT_EQ(cluster.NodeOf(job), "medium");
  EXPECT_EQ(cluster.job(job).Allocation(), Host(8));
}

TEST(ExclusiveJob, StaysAloneAndKeepsItsSizeWhenItsNodeGrows) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  const JobId job = cluster.Submit(Exclusive());
  cluster.ChangeNode("n",
                     [](v1::NodeSpec& node) { *node.mutable_capacity() = Host(8).ToMessage(); });
  const JobId other = cluster.Submit({});
  EXPECT_THAT(cluster.Why(other), HasReason("code: REASON_EXCLUSIVE value: 'taken'"));
  cluster.Restart();
  cluster.Connect("n", {.runs = {{job, 1}}});
  EXPECT_EQ(cluster.job(job).Allocation(), Host(4));
  EXPECT_EQ(cluster.NodeOf(other), "");
  cluster.Finish(job);
  EXPECT_EQ(cluster.NodeOf(other), "n");
}

TEST(ExclusiveJob, HasItsMachineToItself) {
  TestCluster cluster;
  cluster.AddNode("a", Host(2), "machine: 'm'");
  cluster.AddNode("b", Host(8), "machine: 'm' pool: 'b'");
  const JobId before = cluster.Submit({.where = "pool: 'b'"});
  const JobId job = cluster.Submit(Exclusive({.where = "pool: 'default'"}));
  EXPECT_EQ(cluster.NodeOf(job), "");
  cluster.Finish(before);
  EXPECT_EQ(cluster.NodeOf(job), "a");
  EXPECT_EQ(cluster.NodeOf(cluster.Submit({.where = "pool: 'b'"})), "");
}

TEST(ExclusiveJob, GetsAReservationThatOnlyShortJobsMayUse) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  const JobId first = cluster.Submit({.time = 1h});
  const JobId job = cluster.Submit(Exclusive({.time = 1h}));
  EXPECT_THAT(cluster.Why(job), HasReason("code: REASON_EXCLUSIVE value: 'in_use'"));
  EXPECT_EQ(cluster.NodeOf(cluster.Submit({.time = 2h})), "");
  const JobId brief = cluster.Submit({.time = 10min});
  EXPECT_EQ(cluster.NodeOf(brief), "n");
  cluster.FinishAll(std::array{first, brief});
  EXPECT_EQ(cluster.NodeOf(job), "n");
}

TEST(ExclusiveJob, PreemptsEverythingOnItsNode) {
  TestCluster cluster;
  cluster.AddNode("n", Host(8));
  cluster.Submit({.count = 3, .priority_class = "background"});
  const JobId job = cluster.Submit(Exclusive({.priority_class = "urgent"}));
  EXPECT_EQ(cluster.StopTerminating(), 3);
  EXPECT_EQ(cluster.NodeOf(job), "n");
  EXPECT_EQ(cluster.RunsOn("n").size(), 1U);
}

TEST(ExclusiveJob, TakesGpusThatItDidNotAskForOnlyIfNoOtherNodeCouldHoldIt) {
  TestCluster cluster;
  cluster.AddNode("gpu", Host(16, 2), "pool: 'gpu'");
  cluster.AddNode("plain", Host(4));
  const JobId array = cluster.Submit(Exclusive({.needs = Cpus(4), .count = 2}));
  const JobId second = Member(array, 1);
  EXPECT_THAT(cluster.Why(second), HasReason("code: REASON_EXCLUSIVE value: 'gpus'"));
  cluster.ChangeNode("plain",
                     [](v1::NodeSpec& node) { node.mutable_capacity()->set_cpu_millis(2000); });
  EXPECT_EQ(cluster.NodeOf(second), "gpu");
  EXPECT_EQ(cluster.job(second).Gpus(), 0b11U);
}

TEST(ExclusiveJob, CountsInLimitsWithItsWholeNode) {
  TestCluster cluster;
  cluster.AddQueue("q", 1, "limits {resource: 'gpu' amount: 3000}");
  cluster.AddNode("large", Host(16, 8));
  EXPECT_ERROR(cluster.TrySubmit({Exclusive({.queue = "q"})}), "with --exclusive it needs 8 GPUs");
  cluster.AddNodes(2, Host(4, 2));
  const JobId array = cluster.Submit(Exclusive({.queue = "q", .needs = Gpus(0.5), .count = 2}));
  EXPECT_EQ(cluster.NodeOf(Member(array, 0)), "n0");
  EXPECT_THAT(cluster.Why(Member(array, 1)), HasReason("code: REASON_QUOTA in_use: 2000"));
}

TEST(ExclusiveJob, WaitsForANodeThatItsLimitAllows) {
  TestCluster cluster;
  cluster.AddQueue("q", 1, "limits {resource: 'cpu' amount: 4000}");
  cluster.AddNode("large", Host(16));
  cluster.AddNode("small", Host(4));
  const JobId first = cluster.Submit({.time = 1h});
  const JobId job = cluster.Submit(Exclusive({.queue = "q"}));
  EXPECT_EQ(cluster.NodeOf(job), "");
  EXPECT_EQ(cluster.NodeOf(cluster.Submit({.needs = Cpus(16)})), "large");
  cluster.Finish(first);
  EXPECT_EQ(cluster.NodeOf(job), "small");
}

TEST(ExclusiveJob, IsRefusedByAQueueThatBoundsTheSizeOfAJob) {
  TestCluster cluster;
  cluster.AddQueue("q", 1, "maxima {cpu_millis: 2000}");
  EXPECT_ERROR(cluster.TrySubmit({Exclusive({.queue = "q"})}), "has a maximum for a job's CPUs");
}

TEST(ExclusiveJob, AGangTakesANodeForEachMember) {
  TestCluster cluster;
  cluster.AddNodes(2, Host(4));
  EXPECT_ERROR(cluster.TrySubmit({Exclusive({.gang = "size: 3"})}), "each on a node of its own");
  cluster.Submit(Exclusive({.gang = "size: 2"}));
  EXPECT_EQ(cluster.RunsOn("n0").size(), 1U);
  EXPECT_EQ(cluster.RunsOn("n1").size(), 1U);
}

}  // namespace
}  // namespace berth
