#include "core/testing/test_cluster.h"
#include "scheduler/explain/explainer.h"

namespace berth {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

std::vector<std::pair<int64_t, v1::ReasonCode>> Excluded(const v1::Explanation& why) {
  std::vector<std::pair<int64_t, v1::ReasonCode>> groups;
  for (const auto& exclusion : why.excluded())
    groups.emplace_back(exclusion.nodes(), exclusion.code());
  return groups;
}

// How long from now, or nothing.
std::optional<Duration> Estimate(const TestCluster& cluster, JobId id) {
  const int64_t time_us = cluster.Explain(id).estimated_start_time_us();
  return time_us == 0 ? std::nullopt : std::optional(FromMicros(time_us) - cluster.now());
}

TEST(Explain, EachNodeCountsOnceAndTheBindingCauseComesFirst) {
  TestCluster cluster;
  cluster.AddNodes(4, Host(4));
  cluster.AddNode("tiny", Host(1));
  cluster.AddNode("tainted", Host(8), "taints {key: 'special' effect: 'NoSchedule'}");
  cluster.Cordon(v1::CORDON_KIND_NODE, "n2");
  cluster.Disconnect("n3");
  const JobId array = cluster.Submit({.needs = Cpus(3), .count = 3});
  const v1::Explanation why = cluster.Explain(Member(array, 2));
  EXPECT_THAT(why.reasons(0), IsReason("code: REASON_INSUFFICIENT_RESOURCE resource: 'cpu' "
                                       "needed: 3000 available: 1000 nodes: 2"));
  EXPECT_THAT(Excluded(why),
              ElementsAre(Pair(2, v1::REASON_INSUFFICIENT_RESOURCE),
                          Pair(1, v1::REASON_NODE_CORDONED), Pair(1, v1::REASON_NODE_NOT_CONNECTED),
                          Pair(1, v1::REASON_TAINT), Pair(1, v1::REASON_NODE_TOO_SMALL)));
  EXPECT_THAT(why.advice(), ElementsAre("with 1 CPU it would fit on hosts/n0 now",
                                        "lift the cordon: berth uncordon node hosts/n2",
                                        "start the agent of hosts/n3"));
}

TEST(Explain, InOneListJobsOfAShapeKeepTheReasonsOfTheirQueues) {
  TestCluster cluster;
  cluster.AddNode("n", Host(2));
  for (const char* queue : {"plain", "other", "closed"}) cluster.AddQueue(queue, 1);
  cluster.AddQueue("capped", 1, "limits {resource: 'cpu' amount: 1000}");
  cluster.Submit({.queue = "capped"});
  cluster.Submit({.queue = "plain"});
  cluster.Cordon(v1::CORDON_KIND_QUEUE, "closed");
  std::vector<JobId> ids;
  for (const char* queue : {"closed", "plain", "capped", "other"})
    ids.push_back(cluster.Submit({.queue = queue}));

  Explainer explainer(cluster.view());
  std::vector<v1::ReasonCode> codes;
  codes.reserve(ids.size());
  for (const JobId id : ids) codes.push_back(explainer.Summarize(cluster.job(id)).code);
  EXPECT_THAT(codes, ElementsAre(v1::REASON_QUEUE_CORDONED, v1::REASON_INSUFFICIENT_RESOURCE,
                                 v1::REASON_QUOTA, v1::REASON_INSUFFICIENT_RESOURCE));
}

TEST(Explain, TheMillionthJobHasItsPlaceAndAnEstimate) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  const JobId array = cluster.Submit({.count = 1'000'004, .time = 1min});
  const JobId last = Member(array, 1'000'003);
  EXPECT_EQ(cluster.Explain(last).place(), 1'000'000);
  EXPECT_EQ(cluster.Explain(last).queued(), 1'000'000);
  EXPECT_EQ(cluster.Explain(last).estimated_start_time_us(), Micros(cluster.now() + 250'000min));
  EXPECT_EQ(cluster.Explain(last).estimate_basis(), v1::ESTIMATE_BASIS_TIME_LIMITS);
  EXPECT_THAT(cluster.Explain(last).advice(),
              ElementsAre(HasSubstr("berth reprioritize 1_1000003 --priority 1")));

  EXPECT_EQ(cluster.Reprioritize(JobRange::Of(last), 1), 1);
  EXPECT_EQ(cluster.Explain(last).place(), 1);
  EXPECT_EQ(cluster.Explain(last).estimated_start_time_us(), Micros(cluster.now() + 1min));
  cluster.Finish(array);
  EXPECT_EQ(cluster.NodeOf(last), "n");
}

TEST(Explain, BehindARunWithoutALimitTheEstimateIsARange) {
  TestCluster cluster;
  cluster.AddNode("n", Host(2));
  cluster.Submit({.time = 1h});
  cluster.Submit({});
  const JobId large = cluster.Submit({.needs = Cpus(2), .time = 1h});
  cluster.Pass(5h);
  EXPECT_EQ(Estimate(cluster, large), 5h);
  EXPECT_EQ(cluster.Explain(large).estimate_basis(), v1::ESTIMATE_BASIS_PREDICTIONS);
}

TEST(Explain, AUniformGangWaitsForOneWholeRack) {
  TestCluster cluster;
  for (const char* node : {"a1", "a2", "b1", "b2"})
    cluster.AddNode(node, Host(1), fmt::format("labels {{key: 'rack' value: '{}'}}", node[0]));
  for (const char* rack : {"a", "b"}) {
    cluster.Submit(
        {.time = 10h, .where = fmt::format("node_selector {{key: 'rack' value: '{}'}}", rack)});
  }
  const JobId gang = cluster.Submit({.gang = "size: 2 uniform_label: 'rack'"});
  EXPECT_EQ(Estimate(cluster, gang), 10h);
  EXPECT_EQ(cluster.Explain(gang).estimate_basis(), v1::ESTIMATE_BASIS_TIME_LIMITS);
}

TEST(Explain, ThereIsNoEstimateBehindACordon) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  cluster.Cordon(v1::CORDON_KIND_NODE, "n");
  EXPECT_EQ(Estimate(cluster, cluster.Submit({})), std::nullopt);
}

TEST(Explain, AJobThatCannotBackfillStartsAfterTheReservedOne) {
  TestCluster cluster;
  cluster.AddNode("n", Host(8));
  cluster.Submit({.needs = Cpus(6), .time = 2h});
  const JobId reserved = cluster.Submit({.needs = Cpus(8), .time = 4h});
  const JobId too_long = cluster.Submit({.needs = Cpus(2), .time = 3h});
  EXPECT_EQ(Estimate(cluster, reserved), 2h);
  EXPECT_EQ(cluster.Explain(reserved).estimate_basis(), v1::ESTIMATE_BASIS_TIME_LIMITS);
  EXPECT_EQ(Estimate(cluster, too_long), 6h);
  EXPECT_EQ(cluster.Explain(too_long).estimate_basis(), v1::ESTIMATE_BASIS_APPROXIMATION);
}

TEST(Explain, AGangIsNotToldThatTwoNodesOfOneMachineAreFree) {
  TestCluster cluster;
  cluster.AddNode("agent", Host(2), "machine: 'm'");
  cluster.AddNode("beside", Host(2), "machine: 'm'");
  cluster.AddNode("other", Host(2), "labels {key: 'own' value: 'yes'}");
  cluster.Submit(
      {.needs = Cpus(2), .time = 3h, .where = "node_selector {key: 'own' value: 'yes'}"});
  EXPECT_EQ(Estimate(cluster, cluster.Submit({.needs = Cpus(2), .gang = "size: 2"})), 3h);
}

TEST(Explain, OnceARetrysDelayIsOverItsArraysCapIsTheReason) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  const JobId first =
      cluster.Submit({.count = 2, .more = "at_once: 1 retries: 1 retry_rules {delay_ms: 60000}"});
  cluster.ReportExit("n", {first, 1}, /*code=*/1);
  EXPECT_THAT(cluster.Why(first), HasReason("code: REASON_RETRY_DELAY"));
  cluster.Pass(2min);
  EXPECT_THAT(cluster.Why(first), HasReason("code: REASON_ARRAY_CAP members: 1"));
}

TEST(Explain, AQueueCountsOnlyInPoolsWhereItCouldRun) {
  TestCluster cluster;
  cluster.AddQueue("a");
  cluster.AddQueue("b");
  cluster.AddNode("cpu", Host(8), "pool: 'cpu'");
  cluster.AddNode("gpu", Host(2, 2), "pool: 'gpu'");
  cluster.Submit({.queue = "a", .needs = Cpus(4), .count = 9});
  const v1::Explanation why =
      cluster.Explain(Member(cluster.Submit({.queue = "b", .needs = Gpus(1), .count = 9}), 5));
  ASSERT_EQ(why.shares_size(), 1);
  EXPECT_EQ(why.shares(0).pool(), "gpu");
  EXPECT_EQ(why.shares(0).fair_share(), 1);
}

TEST(Explain, AFairShareIncludesWhatOthersLeave) {
  TestCluster cluster;
  cluster.AddNode("n", Host(10));
  cluster.AddQueue("modest", 4);
  cluster.AddQueue("capped", 4, "limits {resource: 'cpu' amount: 1000}");
  cluster.AddQueue("heavy", 3);
  cluster.Submit({.queue = "modest"});
  cluster.Submit({.queue = "capped", .count = 20});
  cluster.Submit({.queue = "heavy", .count = 20});
  const v1::Explanation why = cluster.Explain(cluster.Submit({.count = 20}));
  EXPECT_EQ(why.shares(0).share(), 0);
  EXPECT_DOUBLE_EQ(why.shares(0).fair_share(), 0.2);
}

TEST(Place, LeavesOutTheJobsThatWaitForOtherPools) {
  TestCluster cluster;
  cluster.AddNode("a", Host(1), "pool: 'a'");
  cluster.AddNode("b", Host(2), "pool: 'b'");
  cluster.Submit({.count = 4, .priority = 5, .where = "pool: 'a'"});
  // Only the node in b is large enough for these.
  const JobId large = cluster.Submit({.needs = Cpus(2), .count = 3});
  const v1::Explanation first = cluster.Explain(Member(large, 1));
  EXPECT_EQ(first.place(), 1);
  EXPECT_EQ(first.queued(), 2);
  EXPECT_THAT(first.advice(), testing::Each(testing::Not(testing::HasSubstr("reprioritize"))));
  EXPECT_EQ(cluster.Explain(cluster.Submit({})).place(), 6) << "it could run in either pool";
}

}  // namespace
}  // namespace berth
