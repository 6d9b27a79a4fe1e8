#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Backfill : public testing::Test {
 protected:
  // Of four CPUs, two are taken for an hour, and a job that needs all four waits.
  Backfill() {
    cluster_.AddNode("n", Host(4));
    running_ = cluster_.Submit({.needs = Cpus(2), .time = 1h});
    large_ = cluster_.Submit({.needs = Cpus(4), .time = 1h});
  }

  TestCluster cluster_;
  JobId running_;
  JobId large_;
};

TEST_F(Backfill, OnlyJobsThatEndInTimeUseReservedRoom) {
  const JobId too_long = cluster_.Submit({.time = 61min});
  const JobId unlimited = cluster_.Submit({});
  const JobId brief = cluster_.Submit({.time = 60min});
  EXPECT_EQ(cluster_.NodeOf(brief), "n");
  EXPECT_THAT(cluster_.Why(too_long), HasReason("code: REASON_RESERVED node: 'hosts/n'"));
  EXPECT_EQ(cluster_.NodeOf(unlimited), "");
  EXPECT_THAT(cluster_.Why(large_), HasReason("code: REASON_HAS_RESERVATION node: 'hosts/n'"));
  EXPECT_EQ(cluster_.Explain(large_).estimated_start_time_us(), Micros(cluster_.now() + 1h));

  cluster_.Finish(brief);
  cluster_.Finish(running_);
  EXPECT_EQ(cluster_.NodeOf(large_), "n");
}

TEST_F(Backfill, PreemptibleJobsBorrowTheRoomUntilTheLargeJobCanStart) {
  const JobId borrower = cluster_.Submit({.preemptible = true});
  EXPECT_EQ(cluster_.NodeOf(borrower), "n");
  cluster_.Finish(running_);
  EXPECT_THAT(cluster_.job(borrower).progress().reason(),
              HasSubstr("whose reserved room it had borrowed"));
  cluster_.StopTerminating();
  EXPECT_EQ(cluster_.NodeOf(large_), "n");
}

TEST_F(Backfill, AMoreUrgentJobOrOneOfHigherPriorityIsNotHeldUp) {
  cluster_.AddQueue("other");
  cluster_.Submit({});
  EXPECT_EQ(cluster_.NodeOf(cluster_.Submit({.queue = "other", .priority_class = "urgent"})), "n");
  EXPECT_EQ(cluster_.NodeOf(cluster_.Submit({.priority = 1})), "n");
}

TEST_F(Backfill, CancellingTheLargeJobFreesTheRoom) {
  const JobId small = cluster_.Submit({});
  cluster_.Cancel(JobRange::Of(large_));
  EXPECT_EQ(cluster_.NodeOf(small), "n");
}

TEST(Reservations, LongJobsMayHaveWhatTheLargeJobWillNotNeed) {
  TestCluster cluster;
  cluster.AddNodes(6, Host(1));
  const JobId running = cluster.Submit({.time = 1h, .gang = "size: 3"});
  const JobId gang = cluster.Submit({.gang = "size: 5"});
  cluster.Submit({.count = 3});
  EXPECT_THAT(cluster.Running({"default"}), ElementsAre(4));
  for (uint32_t index = 0; index < 3; ++index) cluster.Finish(Member(running, index));
  EXPECT_NE(cluster.NodeOf(gang), "");
}

TEST(Reservations, AGpuJobKeepsItsDevicesAndLeavesTheSpareCpus) {
  TestCluster cluster;
  cluster.AddNode("n", Host(8, 2));
  const JobId half = cluster.Submit({.needs = Gpus(0.5), .time = 1h});
  const JobId both = cluster.Submit({.needs = Gpus(2)});
  const JobId fraction = cluster.Submit({.needs = Gpus(0.5)});
  EXPECT_EQ(cluster.NodeOf(fraction), "");
  EXPECT_EQ(cluster.NodeOf(cluster.Submit({.needs = Cpus(4)})), "n");
  cluster.Finish(half);
  EXPECT_EQ(cluster.NodeOf(both), "n");
}

TEST(Reservations, AJobThatIsOvertakenManyTimesGetsOne) {
  TestCluster cluster;
  cluster.slice = 1000;
  cluster.AddNodes(2, Host(4, 2));
  cluster.AddNode("plain", Host(4));
  cluster.Submit({.needs = Gpus(1), .time = 1h, .gang = "size: 2 spread: true"});
  cluster.Submit({.where = "node_selector {key: 'berth/node' value: 'plain'}"});
  cluster.Submit({.priority_class = "background"});
  cluster.Submit({.needs = Gpus(2)});
  cluster.Submit({.count = 5, .time = 1min});
  EXPECT_EQ((*cluster.view().scheduler.pools.Find("default"))->reservations.size(), 1U);
}

struct StreamCase {
  const char* name;
  TestCluster::Work large;
  int want_exits_at_most;
};

const StreamCase kStreamCases[] = {
    {"a job of the same queue", {.needs = Cpus(4), .priority = 1}, 12},
    {"a job of another queue", {.queue = "other", .needs = Cpus(4)}, 12},
    {"a gang that needs every node", {.queue = "other", .gang = "size: 12"}, 12},
    {"a preemptible job above its fair share",
     {.queue = "other", .preemptible = true, .gang = "size: 12"},
     12},
};

TEST(Reservations, WithoutTimeLimitsAStreamOfSmallJobsStillStarvesNobody) {
  for (const StreamCase& c : kStreamCases) {
    SCOPED_TRACE(c.name);
    TestCluster cluster;
    cluster.AddQueue("other");
    cluster.AddNodes(3, Host(4));
    cluster.Finish(cluster.Submit({}));
    const JobId stream = cluster.Submit({.count = 1000});
    const JobId large = cluster.Submit(c.large);
    // Each node in turn, so that none would ever be empty.
    for (int exit = 0; exit < c.want_exits_at_most && cluster.NodeOf(large).empty(); ++exit) {
      cluster.Pass(1ms);
      cluster.Finish(Member(stream, exit % 3 * 4 + exit / 3));
    }
    EXPECT_NE(cluster.NodeOf(large), "");
    EXPECT_THAT(cluster.Terminating(), IsEmpty());
  }
}

TEST(Reservations, AJobWhoseNodesAreCordonedHoldsNothingAndShieldsNobody) {
  TestCluster cluster;
  cluster.AddNode("big", Host(8));
  cluster.AddNode("n", Host(2));
  cluster.Cordon(v1::CORDON_KIND_NODE, "big");
  const JobId running = cluster.Submit({.time = 1h});
  cluster.Submit({.needs = Cpus(8)});
  const JobId second = cluster.Submit({.needs = Cpus(2)});
  cluster.Submit({});
  cluster.Finish(running);
  EXPECT_EQ(cluster.NodeOf(second), "n");
}

}  // namespace
}  // namespace berth
