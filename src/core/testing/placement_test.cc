#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct ConstraintCase {
  const char* where;
  const char* want_node;
};

const ConstraintCase kConstraintCases[] = {
    {"", "small"},
    {"node_selector {key: 'zone' value: 'b'}", "large"},
    {"node_selector {key: 'berth/node' value: 'large'}", "large"},
    {"pool: 'other'", "elsewhere"},
    {"tolerations {key: 'special'}", "tainted"},
    {"tolerations {}", "tainted"},
    {"tolerations {key: 'special' value: 'no'}", "small"},
    {"tolerations {key: 'special' effect: 'NoExecute'}", "small"},
    {"affinity {rules {key: 'zone' test: LABEL_OPERATOR_IN values: ['b', 'c']}}", "large"},
    {"affinity {rules {key: 'zone' test: LABEL_OPERATOR_NOT_IN values: 'a'}}", "large"},
    {"affinity {rules {key: 'zone' test: LABEL_OPERATOR_DOES_NOT_EXIST}}", "elsewhere"},
    {"affinity {rules {key: 'disks' test: LABEL_OPERATOR_EXISTS}}", "large"},
    {"affinity {rules {key: 'disks' test: LABEL_OPERATOR_GREATER_THAN values: '9'}}", "large"},
    {"affinity {rules {key: 'disks' test: LABEL_OPERATOR_LESS_THAN values: '9'}} "
     "affinity {rules {key: 'zone' test: LABEL_OPERATOR_EXISTS}}",
     "small"},
};

TEST(Placement, AJobGoesToTheFullestNodeThatItsConstraintsAllow) {
  for (const ConstraintCase& c : kConstraintCases) {
    SCOPED_TRACE(c.where);
    TestCluster cluster;
    cluster.AddNode("tainted", Host(1),
                    "taints {key: 'special' value: 'yes' effect: 'NoSchedule'}");
    cluster.AddNode("small", Host(2), "labels {key: 'zone' value: 'a'}");
    cluster.AddNode("large", Host(4),
                    "labels {key: 'zone' value: 'b'} labels {key: 'disks' value: '10'}");
    cluster.AddNode("elsewhere", Host(8), "pool: 'other'");
    EXPECT_EQ(cluster.NodeOf(cluster.Submit({.where = c.where})), c.want_node);
  }
}

TEST(Placement, ConstraintsThatNoNodeMeetsAreRefusedWithTheCause) {
  TestCluster cluster;
  const JobId early = cluster.Submit({.where = "pool: 'gpu'"});
  cluster.AddNode("a", Host(1), "taints {key: 'special' effect: 'NoSchedule'}");
  cluster.AddNode("b", Host(1), "labels {key: 'zone' value: 'a'}");
  EXPECT_THAT(cluster.Why(early),
              HasReason("code: REASON_UNSCHEDULABLE causes {code: REASON_NO_SUCH_POOL pool: "
                        "'gpu'}"));
  EXPECT_ERROR(cluster.TrySubmit({{.where = "pool: 'gpu'"}}), "no executor serves pool 'gpu'");
  EXPECT_ERROR(
      cluster.TrySubmit({{.where = "node_selector {key: 'berth/node' value: 'a'}"}}),
      "no label berth/node=a on 1 node; no toleration for the taint special:NoSchedule on 1 node");
  EXPECT_ERROR(cluster.TrySubmit({{.priority_class = "urgnet"}}), "no priority class 'urgnet'");
  cluster.AddNode("c", Host(1), "pool: 'gpu'");
  EXPECT_EQ(cluster.NodeOf(early), "c");
}

TEST(Placement, FractionsShareADeviceAndNeverSpanTwo) {
  TestCluster cluster;
  cluster.AddNode("n", Host(8, 2));
  const auto devices = [&](double gpus) {
    return cluster.job(cluster.Submit({.needs = Gpus(gpus)})).Gpus();
  };
  EXPECT_EQ(devices(0.75), 0b01U);
  EXPECT_EQ(devices(0.375), 0b10U);
  EXPECT_EQ(devices(0.375), 0b10U);
  EXPECT_THAT(cluster.Why(cluster.Submit({.needs = Gpus(0.5)})),
              HasReason("code: REASON_INSUFFICIENT_RESOURCE resource: 'gpu' available: 250"));
  EXPECT_ERROR(cluster.TrySubmit({{.needs = Gpus(1.5)}}), "neither a whole number nor a fraction");
}

TEST(Placement, SmallGpuJobsLeaveWholeNodesWhole) {
  TestCluster cluster;
  cluster.AddNodes(3, Host(16, 4));
  const JobId first = cluster.Submit({.needs = Gpus(4)});
  cluster.Submit({.needs = Gpus(1), .count = 2});
  cluster.Submit({.needs = Gpus(0.5), .count = 4});
  EXPECT_EQ(cluster.job(first).Gpus(), 0b1111U);
  EXPECT_NE(cluster.NodeOf(cluster.Submit({.needs = Gpus(4)})), "");
}

TEST(Placement, JobsWithoutGpusKeepOffGpusThatTheyWouldStrand) {
  TestCluster cluster;
  cluster.AddNode("spare", Host(4, 1));
  cluster.AddNode("taken", Host(8, 1));
  cluster.AddNode("plain", Host(64));
  cluster.Submit({.needs = {4000, 0, {}, kWholeGpu},
                  .where = "node_selector {key: 'berth/node' value: 'taken'}"});
  EXPECT_EQ(cluster.NodeOf(cluster.Submit({.needs = Cpus(64)})), "plain");
  EXPECT_EQ(cluster.NodeOf(cluster.Submit({.needs = Cpus(4)})), "taken");
}

TEST(Placement, ANodeThatReportsNoGpusForAMomentTakesNoWorkAndLosesNone) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4, 2));
  const JobId running = cluster.Submit({.needs = Gpus(2), .preemptible = true});
  cluster.AddNode("n", Host(4, 0));
  const JobId next = cluster.Submit({.priority_class = "urgent"});
  EXPECT_THAT(cluster.Why(next), HasReason("code: REASON_OVERCOMMITTED node: 'hosts/n'"));
  cluster.AddNode("n", Host(4, 2));
  EXPECT_EQ(cluster.NodeOf(next), "n");
  EXPECT_EQ(cluster.job(running).LiveRun()->number(), 1U);
  EXPECT_THAT(cluster.Terminating(), IsEmpty());
}

TEST(Placement, ASurplusOverANodesCountOfPodsStaysQueued) {
  TestCluster cluster;
  cluster.AddNode("n", {64'000, 64 * kGiB, {{"pods", 110}}});
  cluster.slice = 1000;
  cluster.Submit({.needs = {10, kMiB, {{"pods", 1}}}, .count = 200});
  EXPECT_EQ(cluster.TakeOrders().size(), 110U);
  EXPECT_EQ(cluster.view().state.queues.Find("default")->queued, 90);
}

TEST(Placement, TwoNodesOfOneMachineShareItsCapacity) {
  TestCluster cluster;
  cluster.AddNode("whole", Host(8), "machine: 'm'");
  cluster.AddNode("part", Host(4), "machine: 'm'");
  const std::string on_part = "node_selector {key: 'berth/node' value: 'part'}";
  const JobId large = cluster.Submit({.needs = Cpus(6)});
  const JobId array = cluster.Submit({.count = 5, .where = on_part});
  EXPECT_THAT(cluster.Running({"default"}), ElementsAre(3));
  EXPECT_THAT(cluster.Why(Member(array, 2)), HasReason("code: REASON_SHARED_MACHINE"));
  EXPECT_EQ((*cluster.view().scheduler.pools.Find("default"))->capacity, Host(8));
  cluster.Finish(large);
  EXPECT_THAT(cluster.Running({"default"}), ElementsAre(4));
}

struct CordonCase {
  v1::CordonKind kind;
  const char* name;
  const char* want_reason;
};

const CordonCase kCordonCases[] = {
    {v1::CORDON_KIND_NODE, "gpu",
     "code: REASON_NODE_CORDONED cordon {author: 'admin' reason: 'upkeep'}"},
    {v1::CORDON_KIND_EXECUTOR, "hosts",
     "code: REASON_NODE_CORDONED cordon {author: 'admin' reason: 'upkeep'}"},
    {v1::CORDON_KIND_QUEUE, "ml",
     "code: REASON_QUEUE_CORDONED queue: 'ml' cordon {author: 'admin'}"},
};

TEST(Cordons, ADryRunOfLiftingOneNamesOnlyTheOthersAsRemaining) {
  TestCluster cluster;
  cluster.AddNode("n", Host(1));
  cluster.Cordon(v1::CORDON_KIND_NODE, "n");
  v1::CordonRequest request;
  request.set_kind(v1::CORDON_KIND_NODE);
  request.set_name("n");
  request.set_dry_run(true);
  EXPECT_FALSE(cluster.core().LiftCordon(request, "admin")->has_remaining());
  cluster.Cordon(v1::CORDON_KIND_EXECUTOR, "hosts");
  EXPECT_EQ(cluster.core().LiftCordon(request, "admin")->remaining().name(), "hosts");
}

TEST(Cordons, RunningJobsGoOnAndNewOnesWaitEvenAcrossARestart) {
  for (const CordonCase& c : kCordonCases) {
    SCOPED_TRACE(c.name);
    TestCluster cluster;
    cluster.AddQueue("ml/vision");
    cluster.AddNode("gpu", Host(4, 2), "labels {key: 'gpu-model' value: 'A100'}");
    const TestCluster::Work work{.queue = "ml/vision",
                                 .needs = Gpus(1),
                                 .where = "node_selector {key: 'gpu-model' value: 'A100'}"};
    const JobId running = cluster.Submit(work);
    cluster.Cordon(c.kind, c.name);
    const JobId waiting = cluster.Submit(work);
    cluster.Restart();
    cluster.Connect("gpu", {.runs = {{running, 1}}});
    EXPECT_EQ(cluster.NodeOf(running), "gpu");
    EXPECT_THAT(cluster.Why(waiting), HasReason(c.want_reason));
    cluster.Cordon(c.kind, c.name, /*set=*/false);
    EXPECT_EQ(cluster.NodeOf(waiting), "gpu");
  }
}

}  // namespace
}  // namespace berth
