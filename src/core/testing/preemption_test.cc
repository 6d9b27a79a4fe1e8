#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Preemption : public testing::Test {
 protected:
  explicit Preemption(double protected_fraction = 1) : cluster_(MakePolicy(protected_fraction)) {
    cluster_.AddQueue("a");
    cluster_.AddQueue("b");
  }

  static Policy MakePolicy(double protected_fraction) {
    Policy policy{.min_run_time = {}};
    policy.classes["middle"] = {500, true};
    policy.protected_fraction = protected_fraction;
    return policy;
  }

  TestCluster cluster_;
};

TEST_F(Preemption, TheNewcomerStartsWhenTheVictimHasGoneAndTheVictimIsQueuedAgain) {
  cluster_.AddNode("n", Host(2));
  const JobId victim = cluster_.Submit({.needs = Cpus(2), .preemptible = true});
  cluster_.TakeOrders();
  const JobId urgent = cluster_.Submit({.needs = Cpus(2), .priority_class = "urgent"});
  EXPECT_THAT(cluster_.TakeOrders(), ElementsAre("stop 1_0.1 on n"));
  EXPECT_THAT(cluster_.Why(urgent), HasReason("code: REASON_AWAITING_PREEMPTION node: 'hosts/n'"));

  cluster_.StopTerminating();
  EXPECT_THAT(cluster_.TakeOrders(), ElementsAre("launch 2_0.1 on n", "ack 1_0.1 on n"));
  EXPECT_EQ(cluster_.job(victim).LastRun()->end().cause(), v1::CAUSE_PREEMPTED);
  EXPECT_EQ(cluster_.job(victim).LastRun()->end().message(),
            "preempted for job 2, which is more urgent");
  cluster_.Finish(urgent);
  EXPECT_EQ(cluster_.job(victim).LiveRun()->number(), 2U);
}

TEST_F(Preemption, AVictimThatMayNotBeRequeuedEndsAsPreempted) {
  cluster_.AddNode("n", Host(1));
  const JobId victim = cluster_.Submit({.no_requeue = true, .priority_class = "background"});
  cluster_.Submit({});
  EXPECT_EQ(cluster_.job(victim).state, v1::JOB_STATE_PREEMPTED);
  cluster_.StopTerminating();
  EXPECT_TRUE(cluster_.job(victim).IsSettled());
}

TEST_F(Preemption, AVictimThatFinishesBeforeTheStopKeepsItsOutcome) {
  cluster_.AddNode("n", Host(1));
  const JobId victim = cluster_.Submit({.priority_class = "background"});
  cluster_.Submit({});
  cluster_.Finish(victim);
  EXPECT_EQ(cluster_.job(victim).state, v1::JOB_STATE_SUCCEEDED);
}

TEST_F(Preemption, OnlyPreemptibleJobsAreVictims) {
  cluster_.AddNode("n", Host(2));
  cluster_.Submit({.queue = "a", .count = 2});
  cluster_.Submit({.queue = "b", .priority_class = "urgent"});
  EXPECT_THAT(cluster_.Terminating(), IsEmpty());
}

TEST_F(Preemption, TheLeastUrgentYieldFirstAndNoMoreThanIsNeeded) {
  cluster_.AddNode("n", Host(8));
  const JobId low = cluster_.Submit({.count = 2, .priority_class = "background"});
  const JobId middle = cluster_.Submit({.count = 6, .priority_class = "middle"});
  cluster_.Submit({.needs = Cpus(3), .priority_class = "urgent"});
  EXPECT_THAT(cluster_.Terminating(), ElementsAre(low, Member(low, 1), Member(middle, 5)));
}

TEST_F(Preemption, ASmallVictimIsSparedIfALargeOneMustGoAnyway) {
  cluster_.AddNode("n", Host(4));
  const JobId large = cluster_.Submit({.needs = Cpus(3), .priority_class = "background"});
  cluster_.Submit({.priority_class = "background"});
  cluster_.Submit({.needs = Cpus(3)});
  EXPECT_THAT(cluster_.Terminating(), ElementsAre(large));
}

TEST_F(Preemption, TheRunThatLosesLeastGoes) {
  cluster_.AddNodes(3, Host(1));
  cluster_.Submit({.queue = "a", .priority_class = "background"});
  cluster_.Pass(1h);
  const JobId young = cluster_.Submit({.queue = "b", .priority_class = "background"});
  cluster_.Submit({});
  cluster_.Submit({.priority_class = "urgent"});
  EXPECT_THAT(cluster_.Terminating(), ElementsAre(young));
}

TEST_F(Preemption, NobodyIsEvictedUnlessTheNewcomerThenStarts) {
  cluster_.AddNodes(2, Host(2));
  for (int node = 0; node < 2; ++node) {
    cluster_.Submit({});
    cluster_.Submit({.priority_class = "background"});
  }
  cluster_.Submit({.needs = Cpus(2), .priority_class = "urgent"});
  cluster_.Submit({.priority_class = "urgent", .gang = "size: 3"});
  EXPECT_THAT(cluster_.Terminating(), IsEmpty());
}

TEST_F(Preemption, NobodyIsEvictedForAJobThatWouldStillBreakItsLimit) {
  cluster_.AddNode("n", Host(6));
  cluster_.UpdateQueue("a", "limits {resource: 'cpu' amount: 4000}");
  cluster_.Submit({.queue = "a", .needs = Cpus(2)});
  const JobId own = cluster_.Submit({.queue = "a", .count = 2, .priority_class = "background"});
  cluster_.Submit({.queue = "b", .count = 2, .priority_class = "background"});
  const JobId too_large =
      cluster_.Submit({.queue = "a", .needs = Cpus(3), .priority_class = "urgent"});
  EXPECT_THAT(cluster_.Terminating(), IsEmpty());

  cluster_.Cancel(JobRange::Of(too_large));
  const JobId urgent = cluster_.Submit({.queue = "a", .priority_class = "urgent"});
  EXPECT_THAT(cluster_.Terminating(), ElementsAre(Member(own, 1)));
  cluster_.StopTerminating();
  EXPECT_EQ(cluster_.NodeOf(urgent), "n");
}

TEST_F(Preemption, FreeRoomInAnotherPoolComesFirst) {
  cluster_.AddNode("n", Host(1));
  cluster_.Submit({.priority_class = "background"});
  cluster_.AddNode("spare", Host(1), "pool: 'other'");
  EXPECT_EQ(cluster_.NodeOf(cluster_.Submit({})), "spare");
  EXPECT_THAT(cluster_.Terminating(), IsEmpty());
}

TEST_F(Preemption, FreedRoomIsKeptForTheJobThatItWasFreedFor) {
  cluster_.AddNode("n", Host(2));
  const JobId victims = cluster_.Submit({.queue = "a", .count = 2, .priority_class = "background"});
  const JobId large = cluster_.Submit({.queue = "a", .needs = Cpus(2)});
  cluster_.Finish(victims);
  EXPECT_THAT(cluster_.Why(cluster_.Submit({.queue = "b"})), HasReason("code: REASON_CLAIMED"));
  cluster_.StopTerminating();
  EXPECT_EQ(cluster_.NodeOf(large), "n");
}

TEST_F(Preemption, OneVictimMakesRoomForSeveralNewcomersEvenAcrossARestart) {
  cluster_.AddNodes(2, Host(4));
  cluster_.Submit({.needs = Cpus(4), .count = 2, .priority_class = "background"});
  cluster_.Submit({.queue = "a", .count = 4});
  const std::vector<JobId> leaving = cluster_.Terminating();
  ASSERT_EQ(leaving.size(), 1U);
  const std::string node = cluster_.NodeOf(leaving[0]);
  cluster_.Restart();
  cluster_.TakeOrders();
  cluster_.Connect(node, {.runs = cluster_.RunsOn(node)});
  EXPECT_THAT(cluster_.TakeOrders(), ElementsAre(HasSubstr("stop 1_")));
  cluster_.StopTerminating();
  EXPECT_THAT(cluster_.Running({"a"}), ElementsAre(4));
}

TEST_F(Preemption, ALateQueueGetsItsFairShareAndNoMore) {
  cluster_.AddNodes(3, Host(4));
  cluster_.UpdateQueue("b", "weight: 2");
  cluster_.Submit({.queue = "a", .count = 50, .preemptible = true});
  cluster_.Submit({.queue = "b", .count = 50, .preemptible = true});
  EXPECT_EQ(cluster_.StopTerminating(), 8);
  EXPECT_THAT(cluster_.Running({"a", "b"}), ElementsAre(4, 8));
  EXPECT_THAT(cluster_.Terminating(), IsEmpty());
}

TEST_F(Preemption, UsersOfOneQueueGetTheirSharesToo) {
  cluster_.AddNode("n", Host(4));
  const JobId first = cluster_.Submit({.count = 9, .owner = "ada", .preemptible = true});
  cluster_.Submit({.count = 9, .owner = "bob"});
  EXPECT_EQ(cluster_.Terminating().size(), 2U);
  EXPECT_THAT(cluster_.job(Member(first, 3)).progress().reason(),
              HasSubstr("to give user bob its fair share"));
}

TEST_F(Preemption, NodesThatAreAwayForAMomentExposeNobody) {
  cluster_.AddNodes(3, Host(4));
  cluster_.Submit({.queue = "a", .count = 4, .preemptible = true});
  cluster_.Submit({.count = 7});
  cluster_.Submit({.queue = "b", .count = 9});
  cluster_.Disconnect("n1");
  EXPECT_THAT(cluster_.Terminating(), IsEmpty());
  cluster_.Restart();
  cluster_.Connect("n0", {.runs = cluster_.RunsOn("n0")});
  EXPECT_THAT(cluster_.Terminating(), IsEmpty());
}

TEST_F(Preemption, FairnessNeverPreemptsMoreUrgentWork) {
  cluster_.AddNode("n", Host(4));
  cluster_.Submit({.queue = "a", .count = 4, .preemptible = true});
  cluster_.Submit({.queue = "b", .priority_class = "background"});
  EXPECT_THAT(cluster_.Terminating(), IsEmpty());
}

TEST_F(Preemption, APreemptibleJobDoesNotStartOnlyToBePreempted) {
  const JobId whole = cluster_.Submit({.queue = "a", .needs = Cpus(4), .preemptible = true});
  cluster_.Submit({.queue = "b", .count = 2});
  cluster_.AddNode("n", Host(4));
  EXPECT_EQ(cluster_.job(whole).LastRun(), nullptr);
}

TEST_F(Preemption, GangsOfUnequalSizesSettleAtFairShares) {
  cluster_.AddNodes(8, Host(1));
  for (int gang = 0; gang < 4; ++gang)
    cluster_.Submit({.queue = "a", .preemptible = true, .gang = "size: 2"});
  for (const int size : {6, 5, 4, 3}) {
    cluster_.Submit({.queue = "b", .preemptible = true, .gang = fmt::format("size: {}", size)});
  }
  EXPECT_EQ(cluster_.StopTerminating(), 4);
  EXPECT_THAT(cluster_.Running({"a", "b"}), ElementsAre(4, 4));
  EXPECT_THAT(cluster_.Terminating(), IsEmpty());
}

class ProtectedFraction : public Preemption {
 protected:
  ProtectedFraction() : Preemption(1.5) {}
};

TEST_F(ProtectedFraction, KeepsSoMuchOfAFairShareFromFairnessButNotFromUrgency) {
  cluster_.AddNode("n", Host(8));
  cluster_.Submit({.queue = "a", .count = 20, .preemptible = true});
  cluster_.Submit({.queue = "b", .count = 20});
  cluster_.StopTerminating();
  EXPECT_THAT(cluster_.Running({"a", "b"}), ElementsAre(6, 2));
  cluster_.Submit({.queue = "b", .count = 5, .priority_class = "urgent"});
  cluster_.StopTerminating();
  EXPECT_THAT(cluster_.Running({"a", "b"}), ElementsAre(1, 7));
}

}  // namespace
}  // namespace berth
