#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using testing::ElementsAre;

TEST(Gangs, AllMembersStartOrNone) {
  TestCluster cluster;
  cluster.AddNodes(2, Host(2));
  const JobId blocker = cluster.Submit({});
  const JobId gang = cluster.Submit({.gang = "size: 4"});
  EXPECT_THAT(cluster.Running({"default"}), ElementsAre(1));
  EXPECT_THAT(cluster.Why(gang),
              HasReason("code: REASON_GANG_DOES_NOT_FIT needed: 4 available: 3"));
  cluster.Finish(blocker);
  EXPECT_THAT(cluster.Running({"default"}), ElementsAre(4));
}

TEST(Gangs, MembersMayComeInSeveralRequestsAndDifferInSize) {
  TestCluster cluster;
  cluster.AddNode("small", Host(1));
  cluster.AddNode("large", Host(4));
  const JobId leader = cluster.Submit({.gang = "id: 'g' size: 3"});
  EXPECT_THAT(cluster.Why(leader),
              HasReason("code: REASON_GANG_INCOMPLETE members: 1 gang {id: 'g' size: 3}"));
  cluster.Restart();
  cluster.Connect("small", {});
  cluster.Connect("large", {});
  const JobId workers = cluster.Submit({.needs = Cpus(2), .count = 2, .gang = "id: 'g' size: 3"});
  EXPECT_EQ(cluster.NodeOf(leader), "small");
  EXPECT_EQ(cluster.NodeOf(Member(workers, 1)), "large");
}

TEST(Gangs, TheMemberWithLeastChoiceIsPlacedFirst) {
  TestCluster cluster;
  cluster.AddNode("fast", Host(4), "labels {key: 'disk' value: 'ssd'}");
  cluster.AddNode("large", Host(8));
  const std::string gang = "id: 'g' size: 2";
  const JobId large = cluster.Submit({.needs = Cpus(4), .gang = gang});
  cluster.Submit(
      {.needs = Cpus(2), .gang = gang, .where = "node_selector {key: 'disk' value: 'ssd'}"});
  EXPECT_EQ(cluster.NodeOf(large), "large");
}

TEST(Gangs, AMemberThatDoesNotMatchIsRefusedAndOthersGoOn) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  const std::string gang = "id: 'g' size: 2";
  const JobId first = cluster.Submit({.gang = gang});
  EXPECT_ERROR(cluster.TrySubmit({{.priority_class = "urgent", .gang = gang}}),
               "the other members of 'g' have another priority class");
  EXPECT_ERROR(cluster.TrySubmit({{.gang = "id: 'g' size: 3"}}), "another size");
  EXPECT_ERROR(cluster.TrySubmit({{.gang = gang}, {.gang = gang}}),
               "jobs[1]: gang: 'g' has 2 of its 2 members");
  EXPECT_EQ(cluster.NodeOf(cluster.Submit({})), "n");

  const JobId second = cluster.Submit({.gang = gang});
  cluster.Finish(first);
  cluster.Restart();
  EXPECT_ERROR(cluster.TrySubmit({{.gang = gang}}), "has 2 of its 2 members");
  cluster.Connect("n", {.runs = {{second, 1}}});
  cluster.Finish(second);
  EXPECT_THAT(cluster.Why(cluster.Submit({.gang = gang})),
              HasReason("code: REASON_GANG_INCOMPLETE members: 1 gang {size: 2}"));
}

TEST(Gangs, AUniformGangTakesTheFullestDomainThatHoldsIt) {
  TestCluster cluster;
  const auto add = [&](const std::string& name, int cpus) {
    cluster.AddNode(name, Host(cpus), fmt::format("labels {{key: 'rack' value: '{}'}}", name[0]));
  };
  add("a1", 1);
  add("b1", 8);
  add("c1", 2);
  add("c2", 1);
  const JobId gang = cluster.Submit({.gang = "size: 3 uniform_label: 'rack'"});
  EXPECT_EQ(cluster.RunsOn("c1").size() + cluster.RunsOn("c2").size(), 3U);
  EXPECT_EQ(cluster.NodeOf(gang), "c2");
  EXPECT_ERROR(cluster.TrySubmit({{.gang = "size: 9 uniform_label: 'rack'"}}),
               "the nodes with one value of rack hold at most 8");
  EXPECT_ERROR(cluster.TrySubmit({{.gang = "size: 2 uniform_label: 'row'"}}), "has the label row");
}

TEST(Gangs, AMachineCountsInEachDomainThatItHasANodeIn) {
  TestCluster cluster;
  cluster.AddNode("a", Host(1), "machine: 'm' labels {key: 'zone' value: '0'}");
  cluster.AddNode("b", Host(1), "machine: 'm' labels {key: 'zone' value: '1'}");
  cluster.AddNode("c", Host(1), "labels {key: 'zone' value: '1'}");
  ASSERT_OK(cluster.TrySubmit({{.gang = "size: 2 uniform_label: 'zone'"}}));
  EXPECT_THAT(cluster.Running({"default"}), testing::ElementsAre(2));
}

TEST(Gangs, ASpreadGangHasANodeForEachMember) {
  TestCluster cluster;
  cluster.AddNodes(2, Host(8));
  const JobId gang = cluster.Submit({.gang = "size: 2 spread: true"});
  EXPECT_NE(cluster.NodeOf(gang), cluster.NodeOf(Member(gang, 1)));
  EXPECT_ERROR(cluster.TrySubmit({{.gang = "size: 3 spread: true"}}),
               "3 members, each on a node of its own");
}

TEST(Gangs, AGangIsPreemptedWholeAndStartsAgainWhole) {
  TestCluster cluster;
  cluster.AddNodes(3, Host(1));
  const JobId gang = cluster.Submit({.priority_class = "background", .gang = "size: 3"});
  const JobId urgent = cluster.Submit({});
  EXPECT_EQ(cluster.StopTerminating(), 3);
  EXPECT_THAT(cluster.Running({"default"}), ElementsAre(1));
  cluster.Finish(urgent);
  EXPECT_EQ(cluster.job(Member(gang, 2)).LiveRun()->number(), 2U);
}

TEST(Gangs, AUniformGangPreemptsWithinOneDomain) {
  TestCluster cluster;
  for (const char* name : {"a1", "a2", "b1", "b2"}) {
    cluster.AddNode(name, Host(1), fmt::format("labels {{key: 'rack' value: '{}'}}", name[0]));
  }
  cluster.Submit({.count = 3, .priority_class = "background"});
  cluster.Submit({});
  const JobId gang = cluster.Submit({.gang = "size: 2 uniform_label: 'rack'"});
  EXPECT_EQ(cluster.StopTerminating(), 2);
  EXPECT_EQ(cluster.NodeOf(gang)[0], 'a');
}

TEST(Gangs, WhenAMemberReturnsToTheQueueTheOthersStopAndUrgentWorkStillStarts) {
  TestCluster cluster;
  cluster.AddNodes(3, Host(1));
  const JobId gang = cluster.Submit({.preemptible = true, .gang = "size: 3"});
  cluster.Connect(cluster.NodeOf(gang), {.journal_id = "rebooted"});
  EXPECT_THAT(cluster.Terminating(), ElementsAre(Member(gang, 1), Member(gang, 2)));
  EXPECT_THAT(cluster.Running({"default"}), ElementsAre(2));
  EXPECT_THAT(cluster.Why(gang), HasReason("code: REASON_GANG_TERMINATING members: 2"));

  const JobId urgent = cluster.Submit({.count = 2, .priority_class = "urgent"});
  cluster.StopTerminating();
  EXPECT_NE(cluster.NodeOf(Member(urgent, 1)), "");
  EXPECT_EQ(cluster.view().state.queues.Find("default")->queued, 3);
}

TEST(Gangs, ALowGangAndAnUrgentJobInOneRoundLeaveTheGangWaitingWhole) {
  TestCluster cluster;
  cluster.AddQueue("low");
  const JobId gang =
      cluster.Submit({.queue = "low", .priority_class = "background", .gang = "size: 2"});
  const JobId urgent = cluster.Submit({.needs = Cpus(2), .priority_class = "urgent"});
  cluster.AddNode("n", Host(2));
  EXPECT_EQ(cluster.NodeOf(urgent), "n");
  EXPECT_EQ(cluster.job(gang).LastRun(), nullptr);
}

TEST(Gangs, PreemptingOneMemberByHandStopsAllWithTheReasonAndWhoAsked) {
  TestCluster cluster;
  cluster.AddNode("n", Host(3));
  const JobId gang = cluster.Submit({.no_requeue = true, .gang = "size: 3"});
  EXPECT_EQ(cluster.Preempt(JobRange::Of(Member(gang, 1)), "bad switch"), 3);
  EXPECT_EQ(cluster.StopTerminating(), 3);
  for (uint32_t index = 0; index < 3; ++index) {
    EXPECT_EQ(cluster.job(Member(gang, index)).state, v1::JOB_STATE_PREEMPTED);
    EXPECT_EQ(cluster.job(Member(gang, index)).progress().reason(),
              "preempted by admin: bad switch");
  }
}

TEST(Gangs, CancellingAMemberThatWaitsCancelsTheGang) {
  TestCluster cluster;
  const JobId gang = cluster.Submit({.gang = "size: 3"});
  EXPECT_EQ(cluster.Cancel(JobRange::Of(Member(gang, 1))), 3);
  EXPECT_EQ(cluster.job(gang).progress().reason(), "cancelled by user: with its gang");
  EXPECT_TRUE(cluster.view().state.gangs.empty());
}

}  // namespace
}  // namespace berth
