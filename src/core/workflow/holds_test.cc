// Jobs that are put on hold, and jobs with a begin time.
#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using namespace std::chrono_literals;

TEST(OnHold, AJobWaitsForItsReleaseAcrossARestart) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  const JobId job = cluster.Submit({.more = "hold: true"});
  cluster.Restart();
  cluster.Connect("n", {});
  EXPECT_THAT(cluster.Why(job), HasReason("code: REASON_ON_HOLD"));
  EXPECT_EQ(cluster.Why(job).at(0).hold().author(), "user");
  EXPECT_EQ(cluster.Explain(job).estimated_start_time_us(), 0);
  EXPECT_EQ(cluster.Release(JobRange::Of(job), {"user"}), 1);
  EXPECT_EQ(cluster.NodeOf(job), "n");
  EXPECT_EQ(cluster.Hold(JobRange::Of(job)), 0) << "it is running";
}

TEST(OnHold, AnOwnerCanNeitherLiftNorReplaceTheHoldOfAnAdministrator) {
  TestCluster cluster;
  const JobRange job = JobRange::Of(cluster.Submit({.more = "hold: true"}));
  cluster.Hold(job, {"admin", true});
  EXPECT_EQ(cluster.Hold(job, {"user"}), 0);
  EXPECT_EQ(cluster.Release(job, {"user"}), 0);
  EXPECT_EQ(cluster.Release(job, {"another", true}), 1);
}

TEST(OnHold, AMemberLeavesItsPlaceUnderTheCapAndWaitsForOneAgain) {
  TestCluster cluster;
  const JobId first = cluster.Submit({.count = 3, .more = "at_once: 1"});
  cluster.Hold(JobRange::Of(first));
  cluster.AddNode("n", Host(4));
  EXPECT_EQ(cluster.NodeOf(Member(first, 1)), "n");
  cluster.Release(JobRange::Of(first));
  EXPECT_THAT(cluster.Why(first), HasReason("code: REASON_ARRAY_CAP"));
  cluster.Finish(Member(first, 1));
  EXPECT_EQ(cluster.NodeOf(first), "n");
}

TEST(OnHold, OneMemberKeepsItsGangWaiting) {
  TestCluster cluster;
  const JobId first = cluster.Submit({.gang = "size: 2"});
  cluster.Hold(JobRange::Of(Member(first, 1)));
  cluster.AddNode("n", Host(4));
  EXPECT_THAT(cluster.Why(first), HasReason("code: REASON_GANG_MEMBER_HELD"));
  cluster.Release(JobRange::Of(Member(first, 1)));
  EXPECT_EQ(cluster.RunsOn("n").size(), 2U);
}

TEST(OnHold, NeitherADependencyNorADelayEndsAHold) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  const JobId first =
      cluster.Submit({.count = 2, .more = "retries: 1 retry_rules {delay_ms: 60000}"});
  const JobId next = cluster.Submit({.more = "hold: true dependencies {id: '1'}"});
  cluster.ReportExit("n", {first, 1}, /*code=*/1);
  cluster.Hold(JobRange::Of(first));
  cluster.Pass(2min);
  EXPECT_THAT(cluster.Why(first), HasReason("code: REASON_ON_HOLD"));
  cluster.Release(JobRange::Of(first));
  cluster.FinishAll(std::array{first, Member(first, 1)});
  EXPECT_THAT(cluster.Why(next), HasReason("code: REASON_ON_HOLD"));
  cluster.Release(JobRange::Of(next));
  EXPECT_EQ(cluster.NodeOf(next), "n");
}

TEST(BeginTime, IsTheEstimateAndOutlastsARestartAndARelease) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  const JobId job = cluster.Submit({.more = "hold: true begin_after_ms: 3600000"});
  cluster.Release(JobRange::Of(job));
  EXPECT_EQ(cluster.Explain(job).estimated_start_time_us(), Micros(cluster.now() + 1h));
  cluster.Restart();
  cluster.Connect("n", {});
  cluster.Pass(59min);
  EXPECT_THAT(cluster.Why(job), HasReason("code: REASON_BEGIN_TIME"));
  cluster.Pass(1min);
  EXPECT_EQ(cluster.NodeOf(job), "n");
}

TEST(BeginTime, MayHaveJustPassed) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  const std::string begin = fmt::format("begin_time_us: {}", Micros(cluster.now()));
  cluster.Pass(1min);
  EXPECT_EQ(cluster.NodeOf(cluster.Submit({.more = begin})), "n");
  cluster.Pass(59min);
  EXPECT_ERROR(cluster.TrySubmit({{.more = begin}}), "in the past");
}

}  // namespace
}  // namespace berth
