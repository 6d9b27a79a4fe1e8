#include "scheduler/explain/explainer.h"

#include "core/test_cluster.h"

namespace berth {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> Excluded(const v1::Explanation& why) {
  std::vector<std::string> lines;
  for (const auto& exclusion : why.excluded())
    lines.push_back(fmt::format("{}: {}", exclusion.nodes(), exclusion.cause()));
  return lines;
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
  EXPECT_THAT(why.reason(),
              testing::StartsWith("needs 3 CPUs, and 2 nodes have at most 1 CPU free; "));
  EXPECT_THAT(Excluded(why),
              ElementsAre("2: too little cpu free", "1: cordoned", "1: not connected",
                          "1: no toleration for the taint special:NoSchedule",
                          "1: too little cpu even when empty"));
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
  std::vector<std::string> reasons;
  reasons.reserve(ids.size());
  for (const JobId id : ids) reasons.push_back(explainer.Reason(cluster.job(id)));
  const std::string busy = "needs 1 CPU, and hosts/n is full";
  EXPECT_THAT(reasons, ElementsAre(HasSubstr("is cordoned"), busy, HasSubstr("'capped'"), busy));
}

TEST(Explain, TheMillionthJobHasItsPlaceAndAnEstimate) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  const JobId array = cluster.Submit({.count = 1'000'004, .time = 1min});
  const JobId last = Member(array, 1'000'003);
  EXPECT_EQ(cluster.Explain(last).place(), 1'000'000);
  EXPECT_EQ(cluster.Explain(last).queued(), 1'000'000);
  EXPECT_EQ(cluster.Explain(last).estimated_start_time_us(), Micros(cluster.now() + 250'000min));
  EXPECT_THAT(cluster.Explain(last).advice(),
              ElementsAre(HasSubstr("berth reprioritize 1_1000003 --priority 1")));

  EXPECT_EQ(cluster.Reprioritize(JobRange::Of(last), 1), 1);
  EXPECT_EQ(cluster.Explain(last).place(), 1);
  EXPECT_EQ(cluster.Explain(last).estimated_start_time_us(), Micros(cluster.now() + 1min));
  cluster.Finish(array);
  EXPECT_EQ(cluster.NodeOf(last), "n");
}

TEST(Explain, ThereIsNoEstimateBehindARunWithoutALimit) {
  TestCluster cluster;
  cluster.AddNode("n", Host(2));
  cluster.Submit({.time = 1h});
  cluster.Submit({});
  EXPECT_EQ(
      cluster.Explain(cluster.Submit({.needs = Cpus(2), .time = 1h})).estimated_start_time_us(), 0);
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

}  // namespace
}  // namespace berth
