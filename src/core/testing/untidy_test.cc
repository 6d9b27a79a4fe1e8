// Scenarios in which jobs have no time limits, never end, or stream in without a pause.
#include <random>

#include "core/testing/player.h"
#include "scheduler/explain/explainer.h"

namespace berth {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Le;
using testing::Optional;

std::string PinnedTo(const std::string& node) {
  return fmt::format("node_selector {{key: 'berth/node' value: '{}'}}", node);
}

std::vector<v1::Reason> AllReasons(const TestCluster& cluster, JobId id) {
  const v1::Explanation why = cluster.Explain(id);
  return {why.reasons().begin(), why.reasons().end()};
}

struct EndlessCase {
  const char* name;
  Duration limit;
  bool has_history;
  Duration gang_has_waited;
};

const EndlessCase kEndlessCases[] = {
    {"with time limits", 1min, false, 0s},
    {"without", 0s, false, 0s},
    {"the endless job was predicted to be short", 0s, true, 30s},
    {"the gang is long overdue", 0s, true, 24h * 30},
};

TEST(Untidy, AnEndlessJobBeforeAGangOfTheWholeClusterIdlesNothing) {
  for (const EndlessCase& c : kEndlessCases) {
    SCOPED_TRACE(c.name);
    TestCluster cluster;
    Player player(cluster);
    cluster.AddNodes(100, Host(32));
    if (c.has_history) cluster.Finish(cluster.Submit({}));
    const JobId endless = cluster.Submit({});
    const JobId gang = cluster.Submit({.needs = Cpus(32), .gang = "size: 100"});
    player.Play(c.gang_has_waited);
    player.Submit({.count = 1000, .time = c.limit}, 50s);
    EXPECT_THAT(cluster.Running({"default"}), ElementsAre(1001));
    EXPECT_THAT(AllReasons(cluster, gang), HasReason("code: REASON_NO_FORESEEABLE_START"));

    player.Play(1min);
    player.AddStream({.needs = Cpus(16), .count = 100, .time = c.limit}, [] { return 50s; });
    player.Play(20min);
    EXPECT_THAT(cluster.Running({"default"}), ElementsAre(200));
    cluster.Finish(endless);
    EXPECT_THAT(player.PlayUntilStart(1h, gang), Optional(Le(2min)));
  }
}

// Ten nodes, of which five hold an endless job. Jobs of about a second stream through.
class ShortStream : public testing::TestWithParam<uint32_t> {
 protected:
  ShortStream() {
    cluster_.AddNodes(10, Host(32));
    for (int node = 0; node < 10; node += 2)
      cluster_.Submit({.where = PinnedTo(fmt::format("n{}", node))});
  }

  void Stream(TestCluster::Work work) {
    work.count = 100;
    player_.AddStream(work, [this] { return 100ms * (5 + random_() % 11); });
    player_.Play(3s);
  }

  // A GPU node that is busy for two days.
  void AddBusyGpuNode(const std::string& name) {
    cluster_.AddNode(name, Host(32, 4));
    cluster_.Submit({.needs = Gpus(4), .owner = "trainer", .time = 48h});
  }

  std::optional<Duration> WaitOfLargeJob(const std::string& owner) {
    return player_.PlayUntilStart(30s, player_.Submit({.needs = Cpus(32), .owner = owner}, 1s));
  }

  std::mt19937 random_{GetParam()};
  TestCluster cluster_;
  Player player_{cluster_};
};

INSTANTIATE_TEST_SUITE_P(Seeds, ShortStream, testing::Range(1U, 5U));

TEST_P(ShortStream, ALargeJobStartsOnANodeThatTurnsOver) {
  Stream({});
  EXPECT_THAT(WaitOfLargeJob("ada"), Optional(Le(4s)));
  EXPECT_THAT(WaitOfLargeJob("user"), Optional(Le(4s)));
}

TEST_P(ShortStream, JobsThatWaitForGpusDoNotUseUpTheReservations) {
  for (int node = 0; node < 8; ++node) AddBusyGpuNode(fmt::format("gpu{}", node));
  for (int user = 0; user < 8; ++user)
    cluster_.Submit({.needs = Gpus(4), .owner = fmt::format("u{}", user), .time = 48h});
  Stream({.time = 1min});
  EXPECT_EQ((*cluster_.view().scheduler.pools.Find("default"))->reservations.size(), 8U);
  EXPECT_THAT(WaitOfLargeJob("ada"), Optional(Le(4s)));
}

TEST_P(ShortStream, NorDoesAnOlderOneOfTheSameOwner) {
  AddBusyGpuNode("gpu");
  cluster_.Submit({.needs = Gpus(4), .owner = "ada", .time = 48h});
  Stream({.time = 1min});
  EXPECT_THAT(WaitOfLargeJob("ada"), Optional(Le(4s)));
}

TEST_P(ShortStream, IfItIsUrgentWhySaysSoAndPromisesNothing) {
  Stream({.priority_class = "urgent", .time = 2s});
  const JobId large = cluster_.Submit({.needs = Cpus(32), .owner = "ada"});
  EXPECT_EQ(player_.PlayUntilStart(3s, large), std::nullopt);
  EXPECT_THAT(AllReasons(cluster_, large),
              HasReason("code: REASON_OUTRANKED priority_class: 'urgent'"));
  EXPECT_NE(cluster_.Explain(large).earliest_start_time_us(), 0);
  EXPECT_EQ(cluster_.Explain(large).latest_start_time_us(), 0);
}

TEST(Untidy, WhySaysThatARunIsSafeForLongerAfterAPreemption) {
  TestCluster cluster{Policy()};
  cluster.AddNode("n", Host(1));
  cluster.Submit({.priority_class = "background"});
  const JobId first = cluster.Submit({});
  cluster.Pass(30s);
  cluster.StopTerminating();
  cluster.Finish(first);
  EXPECT_THAT(
      cluster.Why(cluster.Submit({})),
      HasReason(fmt::format("code: REASON_MIN_RUN_TIME time_us: {}", Micros(cluster.now() + 60s))));
}

TEST(Untidy, ALargeGangSurvivesAUserWhoKeepsRunningTrivialJobs) {
  TestCluster cluster{Policy()};
  Player player(cluster);
  cluster.AddNodes(10, Host(32));
  const JobId gang = player.Submit(
      {.needs = Cpus(32), .owner = "ada", .priority_class = "background", .gang = "size: 10"},
      10min);
  const JobId first = player.Submit({}, 10ms);
  EXPECT_THAT(cluster.Why(first), HasReason("code: REASON_MIN_RUN_TIME"));
  EXPECT_THAT(player.PlayUntilStart(1h, first), Optional(30s));
  for (int left = 99; left > 0; --left) {
    player.Play(100ms);
    ASSERT_NE(player.PlayUntilStart(1h, player.Submit({}, 10ms)), std::nullopt);
  }
  EXPECT_EQ(cluster.job(gang).state, v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(cluster.job(gang).runs().counts().preemptions, 5);
}

TEST(Untidy, NothingLargeIsEvictedForWhatWillSoonFit) {
  TestCluster cluster;
  cluster.AddNodes(3, Host(4));
  cluster.Submit({.needs = Cpus(4), .priority_class = "background", .gang = "size: 2"});
  cluster.Pass(1h);
  const JobId brief = cluster.Submit({.needs = Cpus(4), .time = 2min});
  const JobId small = cluster.Submit({.owner = "ada"});
  EXPECT_THAT(cluster.Terminating(), IsEmpty());
  EXPECT_THAT(cluster.Why(small), HasReason("code: REASON_ROOM_EXPECTED"));
  cluster.Finish(brief);
  EXPECT_NE(cluster.NodeOf(small), "");

  // Room that is far off is not waited for.
  cluster.Cancel(JobRange::Of(small));
  cluster.Finish(small);
  cluster.Submit({.needs = Cpus(4), .owner = "bob", .time = 1h});
  cluster.Submit({});
  EXPECT_EQ(cluster.Terminating().size(), 2U);
}

class OneGpuNode : public testing::Test {
 protected:
  OneGpuNode() {
    cluster_.AddNode("plain", Host(32));
    cluster_.AddNode("gpu", Host(32, 4));
  }

  TestCluster cluster_;
};

TEST_F(OneGpuNode, LongCpuJobsLeaveTheGpusUsable) {
  const JobId cpu = cluster_.Submit({.needs = Cpus(8), .count = 12, .time = 48h});
  EXPECT_THAT(cluster_.Running({"default"}), ElementsAre(7));
  EXPECT_THAT(cluster_.Why(Member(cpu, 11)),
              HasReason("code: REASON_KEPT_FOR_GPUS node: 'hosts/gpu'"));
  const JobId gpu =
      cluster_.Submit({.needs = {2000, 0, {}, kWholeGpu}, .count = 4, .owner = "ada"});
  EXPECT_EQ(cluster_.NodeOf(Member(gpu, 3)), "gpu");
}

TEST_F(OneGpuNode, AJobOfAWholeNodeWaitsForOneWithoutGpus) {
  const JobId cpu = cluster_.Submit({.needs = Cpus(32), .count = 2});
  EXPECT_EQ(cluster_.NodeOf(Member(cpu, 1)), "");
}

TEST_F(OneGpuNode, WhatIsKeptFollowsWhatGpuJobsAskForAndEndsWithTheFreeGpus) {
  const JobId gpu = cluster_.Submit({.needs = {6000, 0, {}, kWholeGpu}});
  cluster_.Submit({.count = 64});
  EXPECT_EQ(cluster_.RunsOn("gpu").size(), 1U + 8);
  cluster_.Submit({.needs = Gpus(3), .owner = "ada"});
  EXPECT_EQ(cluster_.RunsOn("gpu").size(), 2U + 25);
  EXPECT_EQ(cluster_.NodeOf(gpu), "gpu");
}

TEST_F(OneGpuNode, WhatAGpuJobLeavesOfItGoesInFairOrder) {
  cluster_.Cordon(v1::CORDON_KIND_NODE, "hosts/gpu");
  cluster_.Submit({.needs = Cpus(32), .owner = "bob"});
  const JobId first = cluster_.Submit({.needs = Cpus(30), .owner = "ada"});
  cluster_.Submit({.needs = Gpus(4), .owner = "eve"});
  cluster_.Submit({.needs = Cpus(29), .owner = "bob"});
  cluster_.Cordon(v1::CORDON_KIND_NODE, "hosts/gpu", /*set=*/false);
  EXPECT_EQ(cluster_.NodeOf(first), "gpu");
}

TEST_F(OneGpuNode, ShortJobsUseAllOfIt) {
  cluster_.Submit({.needs = Cpus(8), .count = 12, .time = 10min});
  EXPECT_THAT(cluster_.Running({"default"}), ElementsAre(8));
}

TEST_F(OneGpuNode, PreemptibleJobsDoTooUntilAGpuJobComes) {
  cluster_.Submit({.needs = Cpus(8), .count = 8, .preemptible = true});
  EXPECT_THAT(cluster_.Running({"default"}), ElementsAre(8));
  cluster_.Pass(1h);
  const JobId gpu = cluster_.Submit({.needs = Gpus(1)});
  EXPECT_EQ(cluster_.StopTerminating(), 1);
  EXPECT_EQ(cluster_.NodeOf(gpu), "gpu");
}

TEST(Untidy, ACpuJobThatFitsNowhereElseMayTakeAWholeGpuNode) {
  TestCluster cluster;
  cluster.AddNode("workstation", Host(32, 1));
  EXPECT_EQ(cluster.NodeOf(cluster.Submit({.needs = Cpus(32)})), "workstation");
}

// A pool of one node, whose GPU jobs have lately taken all the CPUs that come with their GPUs.
class OnlyAGpuNode : public testing::Test {
 protected:
  OnlyAGpuNode() {
    cluster_.AddNode("gpu", Host(32, 4));
    cluster_.Finish(cluster_.Submit({.needs = {8000, 0, {}, kWholeGpu}}));
  }

  TestCluster cluster_;
};

TEST_F(OnlyAGpuNode, SmallCpuJobsGetAQuarterOfIt) {
  const JobId cpu = cluster_.Submit({.needs = Cpus(4), .count = 8, .time = 10h});
  EXPECT_THAT(cluster_.Running({"default"}), ElementsAre(2));
  EXPECT_THAT(cluster_.Why(Member(cpu, 2)), HasReason("code: REASON_KEPT_FOR_GPUS"));
  const JobId gpu = cluster_.Submit({.needs = {8000, 0, {}, kWholeGpu}});
  EXPECT_EQ(cluster_.NodeOf(gpu), "gpu");
  cluster_.Finish(gpu);
  cluster_.Finish(Member(cpu, 0));
  EXPECT_EQ(cluster_.NodeOf(Member(cpu, 2)), "gpu");
}

TEST_F(OnlyAGpuNode, LargerCpuJobsRunOneAtATime) {
  cluster_.Submit({.needs = Cpus(12), .count = 3, .time = 10h});
  EXPECT_THAT(cluster_.Running({"default"}), ElementsAre(1));
  EXPECT_EQ(cluster_.NodeOf(cluster_.Submit({.needs = {8000, 0, {}, kWholeGpu}, .owner = "ada"})),
            "gpu");
}

TEST_F(OnlyAGpuNode, AGangGetsWhatItNeeds) {
  cluster_.Submit({.needs = Cpus(4), .time = 10h, .gang = "size: 4"});
  cluster_.Submit({.needs = Cpus(4), .time = 10h, .gang = "size: 4"});
  EXPECT_EQ(cluster_.RunsOn("gpu").size(), 4U);
}

TEST_F(OnlyAGpuNode, AJobThatNeedsAllOfItStillRuns) {
  EXPECT_EQ(cluster_.NodeOf(cluster_.Submit({.needs = Cpus(32)})), "gpu");
}

TEST(Untidy, JobsPinnedInManyWaysAllStart) {
  TestCluster cluster;
  cluster.checks_invariants = false;
  cluster.AddNodes(300, Host(1));
  std::vector<TestCluster::Work> jobs;
  jobs.reserve(300);
  for (int node = 0; node < 300; ++node) {
    jobs.push_back({.where = node < 50 ? PinnedTo(fmt::format("hosts/n{}", node))
                                       : fmt::format("avoided_nodes: 'hosts/n{}'", node % 50) +
                                             fmt::format(" tolerations {{key: 'k{}'}}", node)});
  }
  ASSERT_OK(cluster.TrySubmit(jobs));
  EXPECT_THAT(cluster.Running({"default"}), ElementsAre(300));
  EXPECT_THAT(cluster.Why(cluster.Submit({.where = PinnedTo("n7")})),
              ElementsAre(IsReason("code: REASON_INSUFFICIENT_RESOURCE node: 'hosts/n7' nodes: 1"),
                          IsReason("code: REASON_UNSUITABLE_NODES nodes: 299")));
}

}  // namespace
}  // namespace berth
