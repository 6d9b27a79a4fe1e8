#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using testing::ElementsAre;

struct Tenant {
  double weight = 1;
  Resources needs{.cpu_millis = 1000};
  uint32_t jobs = 20;
};

struct ShareCase {
  const char* name;
  Resources node;
  Tenant a;
  Tenant b;
  std::vector<int64_t> want_running;
};

const ShareCase kShareCases[] = {
    {.name = "equal weights split the node", .node = {8000, 8 * kGiB}, .want_running = {4, 4}},
    {.name = "three times the weight earns three times the share",
     .node = {8000, 8 * kGiB},
     .a = {.weight = 3},
     .want_running = {6, 2}},
    {.name = "a share that is not used goes to the other queue",
     .node = {8000, 8 * kGiB},
     .a = {.weight = 3, .jobs = 1},
     .want_running = {1, 7}},
    {.name = "the DRF paper's example: two thirds of the memory against two thirds of the CPUs",
     .node = {9000, 18 * kGiB},
     .a = {.needs = {1000, 4 * kGiB}},
     .b = {.needs = {3000, 1 * kGiB}},
     .want_running = {3, 2}},
    {.name = "a named resource can be the dominant one: 3 of 4 licences against 9 of 12 CPUs",
     .node = {12'000, 12 * kGiB, {{"licence", 4}}},
     .a = {.needs = {1000, 0, {{"licence", 1}}}},
     .want_running = {3, 9}},
};

TEST(FairShare, DividesANode) {
  for (const ShareCase& c : kShareCases) {
    SCOPED_TRACE(c.name);
    TestCluster cluster;
    for (const auto& [name, tenant] : {std::pair("a", c.a), std::pair("b", c.b)}) {
      cluster.AddQueue(name, tenant.weight);
      cluster.Submit({.queue = name, .needs = tenant.needs, .count = tenant.jobs});
    }
    cluster.AddNode("n", c.node);
    EXPECT_EQ(cluster.Running({"a", "b"}), c.want_running);
  }
}

TEST(FairShare, SubqueuesDivideTheirParentsShare) {
  TestCluster cluster;
  cluster.AddQueue("ml/vision", 2);
  cluster.AddQueue("ml/speech");
  cluster.AddQueue("physics");
  for (const char* queue : {"ml/vision", "ml/speech", "physics"})
    cluster.Submit({.queue = queue, .count = 20});
  cluster.AddNode("n", Host(12));
  EXPECT_THAT(cluster.Running({"ml/vision", "ml/speech", "physics"}), ElementsAre(4, 2, 6));
  EXPECT_ERROR(cluster.core().DeleteQueue("ml", "admin"), "still has the subqueue 'ml/speech'");
}

TEST(FairShare, UsersShareEquallyWhereTheQueueAsksForThat) {
  for (const bool fair : {false, true}) {
    TestCluster cluster;
    cluster.AddQueue("q");
    cluster.Submit({.queue = "q", .count = 20, .priority = 9, .owner = "ada"});
    const JobId late = cluster.Submit({.queue = "q", .count = 20, .owner = "bob"});
    cluster.UpdateQueue("q", fmt::format("fair_users: {}", fair));
    cluster.AddNode("n", Host(4));
    EXPECT_EQ(cluster.NodeOf(Member(late, 1)), fair ? "n" : "");
    EXPECT_EQ(cluster.NodeOf(Member(late, 2)), "");
  }
}

TEST(FairShare, AWeightOfZeroIsRefused) {
  v1::Queue queue;
  queue.set_name("idle");
  queue.set_weight(0);
  EXPECT_ERROR(TestCluster().core().CreateQueue(queue, "admin"), "weight: 0 is not between");
}

TEST(FairShare, ALateQueueGetsTheRoomThatComesFree) {
  TestCluster cluster;
  cluster.AddQueue("early");
  cluster.AddQueue("late");
  cluster.AddNode("n", {4000, 4 * kGiB});
  const JobId early = cluster.Submit({.queue = "early", .count = 20});
  cluster.Submit({.queue = "late", .count = 20});
  for (uint32_t index = 0; index < 4; ++index) cluster.ReportExit("n", {{early.number, index}, 1});
  EXPECT_THAT(cluster.Running({"early", "late"}), ElementsAre(2, 2));
}

TEST(FairShare, WithinAQueuePriorityGoesFirstAndThenAge) {
  TestCluster cluster;
  cluster.Submit({.priority = -1});
  cluster.Submit({});
  cluster.Submit({.needs = {500}, .priority = 5});
  cluster.Submit({.needs = {200}});
  cluster.AddNode("n", {4000, 4 * kGiB});
  EXPECT_THAT(cluster.TakeOrders(), ElementsAre("launch 3_0.1 on n", "launch 2_0.1 on n",
                                                "launch 4_0.1 on n", "launch 1_0.1 on n"));
}

TEST(FairShare, AJobGoesToTheFullestNodeThatHoldsIt) {
  TestCluster cluster;
  cluster.AddNode("large", {8000, 8 * kGiB});
  cluster.AddNode("small", {2000, 2 * kGiB});
  cluster.Submit({});
  cluster.Submit({.needs = {2000}});
  EXPECT_THAT(cluster.TakeOrders(), ElementsAre("launch 1_0.1 on small", "launch 2_0.1 on large"));
}

}  // namespace
}  // namespace berth
