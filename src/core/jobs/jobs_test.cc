#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using testing::ElementsAre;

TEST(Jobs, TheExitCodeDecidesTheOutcomeOnce) {
  TestCluster cluster;
  cluster.AddNode("n", {2000, kGiB});
  const JobId good = cluster.Submit({});
  const JobId bad = cluster.Submit({});
  cluster.ReportExit("n", {good, 1}, 0);
  cluster.ReportExit("n", {bad, 1}, 3);
  cluster.ReportExit("n", {bad, 1}, 0);
  EXPECT_EQ(cluster.Cancel(JobRange::Of(good)), 0);
  EXPECT_EQ(cluster.job(good).state, v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(cluster.job(bad).state, v1::JOB_STATE_FAILED);
}

TEST(Jobs, ACancelledJobKeepsItsRoomUntilItsExitIsConfirmed) {
  TestCluster cluster;
  cluster.AddNode("n", {1000, kGiB});
  const JobId first = cluster.Submit({});
  cluster.Submit({});
  cluster.TakeOrders();
  EXPECT_EQ(cluster.Cancel(JobRange::Of(first)), 1);
  EXPECT_THAT(cluster.TakeOrders(), ElementsAre("stop 1_0.1 on n"));
  cluster.ReportExit("n", {first, 1}, 0);
  EXPECT_THAT(cluster.TakeOrders(), ElementsAre("launch 2_0.1 on n", "ack 1_0.1 on n"));
  EXPECT_EQ(cluster.job(first).state, v1::JOB_STATE_CANCELLED);
}

TEST(Jobs, AnArrayOfMillionsStaysAFewRecords) {
  TestCluster cluster;
  cluster.AddNode("n", {2000, kGiB});
  const JobId array = cluster.Submit({.count = 5'000'000});
  EXPECT_EQ(cluster.Cancel(JobRange::Of({array.number, 77})), 1);
  EXPECT_EQ(cluster.Cancel({array.number, 0, 5'000'000}), 4'999'999);
  EXPECT_EQ(cluster.view().state.jobs.size(), 5U);
}

TEST(Jobs, OneBadJobRefusesTheWholeRequest) {
  TestCluster cluster;
  cluster.AddQueue("research");
  EXPECT_ERROR(cluster.TrySubmit({{}, {.queue = "reserch"}}),
               "jobs[1]: there is no queue 'reserch'; did you mean 'research'?");
  EXPECT_TRUE(cluster.view().state.jobs.empty());
}

TEST(Jobs, WhatNoKnownNodeCouldHoldIsRefusedWithTheNumbers) {
  TestCluster cluster;
  const JobId early = cluster.Submit({.needs = {64'000}});
  EXPECT_THAT(cluster.Why(early), HasReason("code: REASON_NO_NODES"));

  cluster.AddNode("wide", {8000, kGiB});
  cluster.AddNode("deep", {1000, 8 * kGiB});
  cluster.Disconnect("wide");
  EXPECT_THAT(cluster.Why(early), HasReason("code: REASON_UNSCHEDULABLE"));
  EXPECT_ERROR(cluster.TrySubmit({{.needs = {9000}}}),
               "it needs 9 CPUs, and the largest node has 8 CPUs");
  EXPECT_ERROR(cluster.TrySubmit({{.needs = {2000, 2 * kGiB}}}),
               "no one node has all of 2 CPUs, 2Gi");
  EXPECT_ERROR(cluster.TrySubmit({{.needs = {1000, 0, {{"fpga", 1}}}}}), "no node has any");
  EXPECT_THAT(cluster.Why(cluster.Submit({.needs = {8000}})),
              HasReason("code: REASON_NODE_NOT_CONNECTED node: 'hosts/wide'"));
}

TEST(Jobs, AWaitNamesTheResourceThatIsShort) {
  TestCluster cluster;
  cluster.AddNode("n", {8000, 8 * kGiB});
  cluster.Submit({.needs = {1000, 6 * kGiB}});
  EXPECT_THAT(cluster.Why(cluster.Submit({.needs = {1000, 4 * kGiB}})),
              HasReason("code: REASON_INSUFFICIENT_RESOURCE resource: 'memory' needed: "
                        "4294967296 available: 2147483648"));
}

TEST(Jobs, AKeyGivesTheFirstIdForAWeek) {
  TestCluster cluster;
  cluster.AddQueue("other");
  const JobId first = cluster.Submit({.key = "k"});
  EXPECT_EQ(cluster.Submit({.key = "k"}), first);
  EXPECT_ERROR(cluster.TrySubmit({{.priority = 1, .key = "k"}}),
               "belongs to job 1, which has another spec");
  EXPECT_NE(cluster.Submit({.queue = "other", .key = "k"}), first);
  cluster.Pass(kKeyLifetime);
  EXPECT_NE(cluster.Submit({.key = "k"}), first);
}

TEST(Jobs, TimeNeverGoesBack) {
  TestCluster cluster;
  cluster.Pass(std::chrono::hours(1));
  const Time first = cluster.TrySubmit({{}})->time;
  cluster.SetWallClock(FromMicros(5));
  cluster.Settle();
  EXPECT_EQ(cluster.TrySubmit({{}})->time, first);
}

TEST(Jobs, AQueueWithLiveJobsCannotBeDeleted) {
  TestCluster cluster;
  cluster.AddQueue("q");
  const JobId job = cluster.Submit({.queue = "q"});
  EXPECT_ERROR(cluster.core().DeleteQueue("q", "admin"), "still has 1 job");
  cluster.Cancel(JobRange::Of(job));
  ASSERT_OK(cluster.core().DeleteQueue("q", "admin"));
  cluster.Settle();
  cluster.Restart();
  EXPECT_EQ(cluster.view().state.queues.Find("q"), nullptr);
}

TEST(Jobs, ASelectionIsCheckedAgainForEachMember) {
  TestCluster cluster;
  const JobId array = cluster.Submit({.count = 5});
  const std::vector<JobRange> were_queued = {{array.number, 0, 5}};
  cluster.AddNode("a", Cpus(2));
  EXPECT_THAT(StillMatching(cluster.view().state, were_queued,
                            [](const Job& job) { return job.state == v1::JOB_STATE_QUEUED; }),
              testing::ElementsAre(JobRange{array.number, 2, 3}));
}

}  // namespace
}  // namespace berth
