#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const Duration kGrace = Policy().node_grace;
constexpr Duration kMoment = std::chrono::seconds(1);

// One job has been launched on the node "a".
class AgentsTest : public testing::Test {
 protected:
  AgentsTest() {
    cluster_.AddNode("a", {1000, kGiB});
    job_ = cluster_.Submit({});
    cluster_.TakeOrders();
  }

  v1::JobState state() const { return cluster_.job(job_).state; }

  TestCluster cluster_;
  JobId job_;
};

TEST_F(AgentsTest, ARunOutlivesAShortAbsence) {
  cluster_.Disconnect("a");
  cluster_.Pass(kGrace - kMoment);
  cluster_.Connect("a", {.runs = {{job_, 1}}});
  cluster_.Pass(kGrace);
  EXPECT_EQ(state(), v1::JOB_STATE_ACTIVE);
  EXPECT_THAT(cluster_.TakeOrders(), IsEmpty());
}

TEST_F(AgentsTest, ANodeCanBeRemovedOnceItIsAwayAndItsRunsAreGivenUp) {
  const auto remove = [&] { return cluster_.core().agents().DeleteNode("a", "admin"); };
  EXPECT_ERROR(remove(), "its agent is connected");
  cluster_.Disconnect("a");
  EXPECT_ERROR(remove(), "1 job may still run there");
  cluster_.Pass(kGrace + kMoment);
  ASSERT_OK(remove());
  cluster_.Settle();
  EXPECT_ERROR(remove(), "there is no node 'a'");

  cluster_.Restart();
  cluster_.AddNode("b", {1000, kGiB});
  EXPECT_EQ(cluster_.NodeOf(job_), "b");
}

TEST_F(AgentsTest, AFaultOfTheNodeSendsTheJobElsewhereWhileThereIsAnElsewhere) {
  cluster_.AddNode("b", {2000, kGiB});
  cluster_.ReportNodeFault("a", {job_, 1});
  EXPECT_EQ(cluster_.NodeOf(job_), "b");
  cluster_.ReportNodeFault("b", {job_, 2});
  EXPECT_EQ(cluster_.NodeOf(job_), "b");
  cluster_.ReportNodeFault("b", {job_, 3});
  EXPECT_EQ(cluster_.job(job_).progress().reason(), "evicted; the job has used its 2 requeues");
}

TEST(Pods, TheSurplusOverANodesLimitWaitsOrPreempts) {
  TestCluster cluster;
  cluster.AddNode("a", Host(64), OfKubernetes(110));
  const JobId array =
      cluster.Submit({.needs = {10}, .count = 200, .preemptible = true, .has_image = true});
  EXPECT_EQ(cluster.RunsOn("a").size(), 110);
  EXPECT_THAT(cluster.Why(Member(array, 150)),
              HasReason("code: REASON_NO_FREE_SLOT node: 'hosts/a'"));
  const JobId urgent = cluster.Submit({.priority_class = "urgent", .has_image = true});
  EXPECT_EQ(cluster.StopTerminating(), 1);
  EXPECT_EQ(cluster.NodeOf(urgent), "a");
  EXPECT_ERROR(cluster.TrySubmit({{.needs = {10}, .gang = "size: 111", .has_image = true}}),
               "at most 110");
}

TEST_F(AgentsTest, AfterTheGracePeriodTheJobRunsElsewhereAndTheOldRunIsKilled) {
  cluster_.AddNode("b", {1000, kGiB});
  cluster_.Disconnect("a");
  cluster_.Pass(kGrace);
  cluster_.Connect("a", {.runs = {{job_, 1}}});
  cluster_.ReportExit("a", {job_, 1}, 0);
  EXPECT_THAT(cluster_.TakeOrders(),
              ElementsAre("launch 1_0.2 on b", "kill 1_0.1 on a", "ack 1_0.1 on a"));
  EXPECT_EQ(state(), v1::JOB_STATE_ACTIVE);
}

TEST_F(AgentsTest, AReturningNodeTakesNoWorkUntilItsStaleRunsAreGone) {
  cluster_.Disconnect("a");
  cluster_.Pass(kGrace);
  cluster_.Connect("a", {.runs = {{job_, 1}}});
  EXPECT_THAT(cluster_.TakeOrders(), ElementsAre("kill 1_0.1 on a"));
  EXPECT_THAT(cluster_.Why(job_), HasReason("code: REASON_STALE_RUNS node: 'hosts/a'"));
  cluster_.ReportExit("a", {job_, 1}, 137);
  EXPECT_THAT(cluster_.TakeOrders(), ElementsAre("launch 1_0.2 on a", "ack 1_0.1 on a"));
}

TEST_F(AgentsTest, TheGracePeriodStartsAfreshWithTheServer) {
  cluster_.Disconnect("a");
  cluster_.Pass(kGrace - kMoment);
  cluster_.Restart();
  cluster_.Pass(kGrace - kMoment);
  EXPECT_EQ(state(), v1::JOB_STATE_ACTIVE);
  cluster_.Pass(kMoment);
  EXPECT_EQ(state(), v1::JOB_STATE_QUEUED);
}

TEST_F(AgentsTest, ALaunchThatNeverArrivedIsRepeatedAsTheSameRun) {
  cluster_.Restart();
  cluster_.Connect("a", {});
  EXPECT_THAT(cluster_.TakeOrders(), ElementsAre("launch 1_0.1 on a"));
}

TEST_F(AgentsTest, ARunThatTheAgentMayHaveForgottenIsLost) {
  cluster_.Disconnect("a");
  cluster_.Connect("a", {.journal_id = "rebooted"});
  EXPECT_THAT(cluster_.TakeOrders(), ElementsAre("launch 1_0.2 on a"));
  EXPECT_EQ(cluster_.job(job_).runs().Numbered(1).end().cause(), v1::CAUSE_LOST);
}

TEST_F(AgentsTest, ACancelReachesAnAgentThatWasAway) {
  cluster_.Disconnect("a");
  cluster_.Cancel(JobRange::Of(job_));
  cluster_.Connect("a", {.runs = {{job_, 1}}});
  EXPECT_THAT(cluster_.TakeOrders(), ElementsAre("stop 1_0.1 on a"));
}

TEST_F(AgentsTest, AJobThatKeepsLosingItsNodeFails) {
  for (int loss = 0; loss <= TestCluster::kMaxRequeues; ++loss) {
    EXPECT_EQ(state(), v1::JOB_STATE_ACTIVE);
    cluster_.Disconnect("a");
    cluster_.Pass(kGrace);
    cluster_.Connect("a", {});
  }
  EXPECT_EQ(state(), v1::JOB_STATE_FAILED);
  EXPECT_THAT(cluster_.job(job_).progress().reason(), HasSubstr("has used its 2 requeues"));
}

TEST_F(AgentsTest, AJobCanOptOutOfRequeues) {
  cluster_.ReportExit("a", {job_, 1});
  job_ = cluster_.Submit({.no_requeue = true});
  cluster_.Disconnect("a");
  cluster_.Pass(kGrace);
  EXPECT_EQ(state(), v1::JOB_STATE_FAILED);
}

TEST_F(AgentsTest, OnlyTheRunsOwnNodeCanEndIt) {
  cluster_.AddNode("b", {1000, kGiB});
  cluster_.ReportExit("b", {job_, 1});
  EXPECT_EQ(state(), v1::JOB_STATE_ACTIVE);
}

TEST_F(AgentsTest, ASecondAgentOfOneNameIsRefused) {
  cluster_.Connect("a", {.agent_id = "another"});
  EXPECT_THAT(cluster_.TakeOrders(),
              ElementsAre(HasSubstr("another agent is connected as hosts/a")));
  EXPECT_EQ(state(), v1::JOB_STATE_ACTIVE);
}

}  // namespace
}  // namespace berth
