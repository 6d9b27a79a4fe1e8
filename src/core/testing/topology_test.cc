#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using std::chrono::minutes;
using testing::ElementsAre;

constexpr const char* kPairPrefersRack = "size: 2 preferred_labels: 'rack'";

Policy WithLevels(std::vector<std::string> levels) {
  return {.min_run_time = {}, .topology = std::move(levels)};
}

// Nodes of one CPU. "xa1" is in zone x and rack a.
void AddRacked(TestCluster& cluster, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    cluster.AddNode(name, Host(1),
                    fmt::format("labels {{key: 'zone' value: '{}'}} "
                                "labels {{key: 'rack' value: '{}'}} "
                                "labels {{key: 'id' value: '{}'}}",
                                name[0], name[1], name));
  }
}

JobId OccupyRacked(TestCluster& cluster, const char* node, Duration time = {}) {
  return cluster.Submit(
      {.time = time, .where = fmt::format("node_selector {{key: 'id' value: '{}'}}", node)});
}

// The zone and rack of each member, by rank.
std::vector<std::string> RacksOf(const TestCluster& cluster, JobId gang, uint32_t size) {
  std::vector<std::string> racks(size);
  for (uint32_t at = 0; at < size; ++at) racks[at] = cluster.NodeOf(Member(gang, at)).substr(0, 2);
  return racks;
}

TEST(Topology, AGangTakesTheFullestRackThatHoldsIt) {
  TestCluster cluster(WithLevels({"zone", "rack"}));
  AddRacked(cluster, {"xa1", "xb1", "xb2", "xb3", "yc1", "yc2"});
  EXPECT_THAT(RacksOf(cluster, cluster.Submit({.gang = "size: 2"}), 2), ElementsAre("yc", "yc"));
}

TEST(Topology, OneNodeIsTighterThanARackUnlessTheGangIsSpread) {
  TestCluster cluster(WithLevels({"rack"}));
  AddRacked(cluster, {"xa1", "xa2"});
  cluster.AddNode("large", Host(4));
  EXPECT_THAT(RacksOf(cluster, cluster.Submit({.gang = "size: 2"}), 2), ElementsAre("la", "la"));
  EXPECT_THAT(RacksOf(cluster, cluster.Submit({.gang = "size: 2 spread: true"}), 2),
              ElementsAre("xa", "xa"));
}

TEST(Topology, RacksOfOneNameInTwoZonesAreTwoRacks) {
  TestCluster cluster(WithLevels({"zone", "rack"}));
  AddRacked(cluster, {"xa1", "ya1", "yb1"});
  EXPECT_THAT(RacksOf(cluster, cluster.Submit({.gang = "size: 2"}), 2), ElementsAre("ya", "yb"));
}

TEST(Topology, AGangSpansTheFewestRacksAndItsRunsSaySo) {
  TestCluster cluster(WithLevels({"rack"}));
  AddRacked(cluster, {"xa1", "xb1", "xb2", "xc1", "xc2", "xc3", "xc4"});
  OccupyRacked(cluster, "xc4");
  const JobId gang = cluster.Submit({.gang = "size: 4"});
  EXPECT_THAT(RacksOf(cluster, gang, 4), ElementsAre("xa", "xc", "xc", "xc"));
  EXPECT_EQ(cluster.job(gang).LiveRun()->layout().ShortDebugString(),
            R"(levels { label: "rack" domains: 2 least_domains: 1 names: "a" names: "c" })");
}

TEST(Topology, NodesWithoutTheLabelsStayUsable) {
  TestCluster cluster(WithLevels({"rack"}));
  cluster.AddNodes(2, Host(1));
  AddRacked(cluster, {"xa1", "xa2"});
  EXPECT_THAT(RacksOf(cluster, cluster.Submit({.gang = "size: 2"}), 2), ElementsAre("xa", "xa"));
  EXPECT_THAT(RacksOf(cluster, cluster.Submit({.gang = "size: 2"}), 2), ElementsAre("n0", "n1"));
}

TEST(Topology, AUniformGangStillWaitsForOneValue) {
  TestCluster cluster(WithLevels({"rack"}));
  AddRacked(cluster, {"xa1", "xb1", "ya1"});
  const JobId blocker = OccupyRacked(cluster, "xb1");
  const JobId gang = cluster.Submit({.gang = "size: 2 uniform_label: 'zone'"});
  EXPECT_EQ(cluster.NodeOf(gang), "");
  cluster.Finish(blocker);
  EXPECT_THAT(RacksOf(cluster, gang, 2), ElementsAre("xa", "xb"));
}

TEST(Topology, ASingleJobLeavesAnEmptyRackWhole) {
  TestCluster cluster(WithLevels({"rack"}));
  AddRacked(cluster, {"xa1", "xa2", "xb1", "xb2"});
  OccupyRacked(cluster, "xb1");
  EXPECT_EQ(cluster.NodeOf(cluster.Submit({})), "xb2");
}

TEST(Topology, AReservationKeepsTheNodesOfOneRack) {
  TestCluster cluster(WithLevels({"rack"}));
  AddRacked(cluster, {"xa1", "xb1", "xb2", "xc1"});
  for (const char* node : {"xa1", "xb1", "xb2"}) OccupyRacked(cluster, node, minutes(5));
  const JobId gang = cluster.Submit({.gang = "size: 2"});
  cluster.Submit({});
  EXPECT_THAT(cluster.Why(gang),
              HasReason("code: REASON_HAS_RESERVATION nodes: 2 node: 'hosts/xb1'"));
}

// Each of two racks has one free node. The server has no --topology.
class TwoHalfRacks : public testing::Test {
 protected:
  void Fill(Duration time) {
    AddRacked(cluster_, {"xa1", "xa2", "xb1", "xb2"});
    in_a_ = OccupyRacked(cluster_, "xa1", time);
    OccupyRacked(cluster_, "xb1", std::chrono::hours(5));
  }

  TestCluster cluster_;
  JobId in_a_;
};

TEST_F(TwoHalfRacks, AGangWaitsForOneRackAndThenTakesTwo) {
  Fill(std::chrono::hours(5));
  const int64_t until = Micros(cluster_.now() + minutes(10));
  const JobId gang = cluster_.Submit({.gang = kPairPrefersRack});
  EXPECT_THAT(cluster_.Why(gang),
              HasReason(fmt::format("code: REASON_PREFERS_FEWER_DOMAINS time_us: {}", until)));
  EXPECT_EQ(cluster_.Explain(gang).estimated_start_time_us(), until);
  ASSERT_TRUE(cluster_.UntilDeadline());
  EXPECT_LE(*cluster_.UntilDeadline(), minutes(10));
  cluster_.Pass(minutes(9));
  EXPECT_EQ(cluster_.NodeOf(gang), "");
  cluster_.Pass(minutes(1));
  EXPECT_THAT(RacksOf(cluster_, gang, 2), ElementsAre("xa", "xb"));
}

TEST_F(TwoHalfRacks, AGangStartsAsSoonAsARackIsFree) {
  Fill(minutes(3));
  const JobId gang = cluster_.Submit({.gang = kPairPrefersRack});
  EXPECT_EQ(cluster_.Explain(gang).estimated_start_time_us(), Micros(cluster_.now() + minutes(3)));
  EXPECT_EQ(cluster_.NodeOf(cluster_.Submit({})), "xb2");  // The gang has reserved rack a.
  cluster_.Finish(in_a_);
  EXPECT_THAT(RacksOf(cluster_, gang, 2), ElementsAre("xa", "xa"));
}

TEST_F(TwoHalfRacks, TheWaitBeginsWhenTheGangIsReleased) {
  Fill(std::chrono::hours(5));
  const JobId gang = cluster_.Submit({.gang = kPairPrefersRack, .more = "begin_after_ms: 3600000"});
  cluster_.Pass(minutes(65));
  cluster_.Pass(minutes(9));
  EXPECT_EQ(cluster_.NodeOf(gang), "");
  cluster_.Pass(minutes(1));
  EXPECT_NE(cluster_.NodeOf(gang), "");
}

TEST_F(TwoHalfRacks, AGangDoesNotWaitForWhatCouldNeverBe) {
  Fill(std::chrono::hours(5));
  cluster_.Finish(in_a_);
  const JobId gang = cluster_.Submit({.gang = "size: 3 preferred_labels: 'rack'"});
  EXPECT_THAT(RacksOf(cluster_, gang, 3), ElementsAre("xa", "xa", "xb"));
}

TEST_F(TwoHalfRacks, BadPreferencesAreRefused) {
  Fill({});
  EXPECT_ERROR(cluster_.TrySubmit({{.gang = "size: 2 preferred_labels: 'rak'"}}),
               "no node has the label 'rak'");
}

}  // namespace
}  // namespace berth
