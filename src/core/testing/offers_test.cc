// Tests of offers: demands that take whatever is free on a node.
#include <random>

#include "base/testing.h"
#include "core/testing/test_cluster.h"

namespace berth {
namespace {

class Offering : public testing::Test {
 protected:
  DemandId Subscribe(const std::string& queue, bool yields = false) {
    const TestCluster::Work least{.queue = queue, .needs = {10, kMiB}};
    const DemandId demand = front_ends()
                                .AddDemand({.spec = least.ToSpec(),
                                            .owner = "framework",
                                            .offers = OfferTerms{++takers_, true, yields}})
                                .value();
    Settle();
    return demand;
  }

  void Settle() {
    cluster_.Settle();
    for (const auto& [grant, revoked] : cluster_.TakeGrants()) {
      out_[grant.id] = grant;
      if (revoked) out_.erase(grant.id);
    }
  }

  int64_t CpuMillisOfferedTo(DemandId demand) {
    Settle();
    int64_t sum = 0;
    for (const auto& [id, grant] : out_)
      sum += grant.demand == demand ? grant.resources.cpu_millis : 0;
    return sum;
  }

  // Fills one offer with jobs of one CPU, and declines it if none fits.
  void Answer(const Grant& grant, const std::string& queue) {
    v1::SubmitRequest request;
    for (int64_t job = 0;
         job < std::min(grant.resources.cpu_millis / 1000, grant.resources.memory_bytes / kMiB);
         ++job)
      *request.add_jobs() = TestCluster::Work{.queue = queue, .needs = {1000, kMiB}}.ToSpec();
    if (request.jobs().empty()) {
      ASSERT_OK(front_ends().Release(grant.id));
      ASSERT_OK(front_ends().SetDeclined(grant.demand, grant.node, {{{999, 1024 * kGiB}}}));
    } else {
      ASSERT_OK(front_ends().Accept({&grant.id, 1},
                                    *PrepareSubmit(request, "framework", {.from_grant = true})));
    }
    out_.erase(GrantId(grant.id));
    Settle();
  }

  FrontEnds& front_ends() { return cluster_.core().front_ends(); }

  TestCluster cluster_;
  std::map<GrantId, Grant> out_;
  uint64_t takers_ = 0;
};

TEST_F(Offering, EachNewcomerGetsItsShareOfManyNodesAndThingsSettle) {
  cluster_.AddNodes(70, Host(6));
  std::vector<DemandId> demands;
  for (const char* queue : {"a", "b", "c"}) {
    cluster_.AddQueue(queue);
    demands.push_back(Subscribe(queue));
    for (const DemandId demand : demands)
      EXPECT_NEAR(CpuMillisOfferedTo(demand), 420'000.0 / demands.size(), 6000);
  }
}

TEST_F(Offering, AnOfferPreemptsNothing) {
  cluster_.AddNodes(1, Host(2));
  cluster_.AddQueue("role");
  cluster_.Submit({.count = 2, .priority_class = "background"});
  EXPECT_EQ(CpuMillisOfferedTo(Subscribe("role")), 0);
  EXPECT_TRUE(cluster_.Terminating().empty());
}

TEST_F(Offering, OffersDoNotStarveALargeJob) {
  cluster_.AddNodes(1, Host(4));
  cluster_.AddQueue("role");
  cluster_.Finish(cluster_.Submit({}));  // From this, the tasks are predicted to be short.
  Subscribe("role");
  Answer(Grant(out_.begin()->second), "role");
  const JobId large = cluster_.Submit({.needs = Cpus(3)});
  for (uint64_t task = 2; task <= 4; ++task) {
    cluster_.Finish({task});
    Settle();
    // At most the one CPU that the large job will not need is offered.
    EXPECT_TRUE(out_.empty() ||
                (out_.size() == 1 && out_.begin()->second.resources.cpu_millis == 1000));
  }
  EXPECT_EQ(cluster_.NodeOf(large), "n0");
}

TEST_F(Offering, EvenBackgroundWorkTakesAnOfferThatYields) {
  cluster_.AddNodes(1, Host(2));
  cluster_.AddQueue("role");
  Subscribe("role");
  const JobId job = cluster_.Submit({.priority_class = "background"});
  EXPECT_EQ(cluster_.NodeOf(job), "");
  ASSERT_OK(front_ends().Yield(out_.begin()->first));
  Settle();
  EXPECT_EQ(cluster_.NodeOf(job), "n0");
}

// Tasks end while earlier offers, with all the idle memory, are still unanswered.
TEST_F(Offering, AGreedyFrameworkAndAQueueKeepHalfEach) {
  cluster_.AddNodes(2, Host(8));
  cluster_.AddQueue("role");
  cluster_.AddQueue("jobs");
  Subscribe("role");
  cluster_.Submit({.queue = "jobs", .needs = {1000, kMiB}, .count = 100'000});
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    Settle();
    while (!out_.empty()) Answer(Grant(out_.begin()->second), "role");
    ASSERT_THAT(cluster_.Running({"role", "jobs"}), testing::ElementsAre(8, 8)) << round;
    for (const char* node : {"n0", "n1"}) {
      for (const RunId run : cluster_.RunsOn(node)) {
        if (random() % 2 == 0) cluster_.Finish(run.job);
      }
    }
  }
}

TEST_F(Offering, RandomFrameworksNeverOvercommitOrGoToAndFro) {
  std::mt19937 random(2);
  cluster_.AddNodes(3, Host(4));
  cluster_.AddNode("gpu", Host(8, 2));
  const std::vector<std::string> queues = {"a", "a/x", "b", "c"};
  for (const std::string& queue : queues)
    cluster_.AddQueue(queue, 1.0 + random() % 3,
                      queue == "c" ? "limits { resource: 'cpu' amount: 5000 }" : "");
  std::map<DemandId, std::string> demands;
  const auto any = [&](auto& among) { return *std::next(among.begin(), random() % among.size()); };
  for (int step = 0; step < 1500; ++step) {
    const std::string queue = any(queues);
    const std::vector<RunId> runs =
        cluster_.RunsOn(step % 4 == 3 ? "gpu" : fmt::format("n{}", step % 4));
    const unsigned choice = random() % 12;
    if (choice == 0 && demands.size() < 5) {
      demands[Subscribe(queue, /*yields=*/random() % 3 == 0)] = queue;
    } else if (choice == 1 && !demands.empty()) {
      const DemandId demand = any(demands).first;
      for (const auto& [id, grant] : out_) {
        if (grant.demand != demand) continue;
        ASSERT_OK(front_ends().Release(id));
      }
      std::erase_if(out_, [&](const auto& one) { return one.second.demand == demand; });
      ASSERT_OK(front_ends().RemoveDemand(demands.extract(demand).key()));
    } else if (choice == 2 && step % 2 == 0) {
      cluster_.Submit(
          {.queue = queue, .needs = Cpus(1 + random() % 3), .preemptible = random() % 2 == 0});
    } else if (choice == 3 && !out_.empty()) {
      ASSERT_OK(front_ends().Yield(any(out_).first));
    } else if (choice < 7 && !out_.empty()) {
      const Grant grant = any(out_).second;
      Answer(grant, demands.at(grant.demand));
    } else if (!runs.empty()) {
      cluster_.Finish(any(runs).job);
    }
    cluster_.StopTerminating();
    Settle();
    cluster_.view().state.nodes.ForEach([&](const Node& node) {
      Resources held = node.allocated;
      for (const auto& [id, grant] : out_)
        held.Add(grant.resources, grant.node == node.id() ? 1 : 0);
      ASSERT_TRUE(held.FitsIn(node.capacity())) << step;
    });
  }
}

}  // namespace
}  // namespace berth
