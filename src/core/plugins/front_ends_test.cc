#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class FrontEnd : public testing::Test {
 protected:
  FrontEnd() {
    cluster_.AddQueue("role");
    cluster_.AddQueue("jobs");
  }

  FrontEnds& front_ends() { return cluster_.core().front_ends(); }

  DemandId Ask(const TestCluster::Work& work, int64_t count, NodePreferences preferences = {}) {
    TestCluster::Work in_role = work;
    in_role.queue = "role";
    const DemandId demand =
        front_ends()
            .AddDemand({in_role.ToSpec(), "framework", count, std::move(preferences)})
            .value();
    cluster_.Settle();
    return demand;
  }

  // Since the last call, as "grant 1 on n0" or "revoke 1 on n0".
  std::vector<std::string> Changes() {
    cluster_.Settle();
    std::vector<std::string> changes;
    for (const auto& [grant, revoked] : cluster_.TakeGrants()) {
      changes.push_back(
          fmt::format("{} {} on n{}", revoked ? "revoke" : "grant", grant.id, grant.node));
    }
    return changes;
  }

  Result<std::vector<Admitted>> Accept(GrantId grant, const std::vector<TestCluster::Work>& jobs) {
    v1::SubmitRequest request;
    for (const TestCluster::Work& work : jobs) *request.add_jobs() = work.ToSpec();
    auto admitted = front_ends().Accept({&grant, 1}, *PrepareSubmit(request, "framework"));
    cluster_.Settle();
    return admitted;
  }

  TestCluster cluster_;
};

TEST_F(FrontEnd, GrantsCountInTheShareAndAreNotLogged) {
  cluster_.Submit({.queue = "jobs", .count = 9});
  Ask({}, 9);
  cluster_.AddNodes(1, Host(4));
  EXPECT_THAT(Changes(), ElementsAre("grant 1 on n0", "grant 2 on n0"));
  EXPECT_THAT(cluster_.Running({"jobs"}), ElementsAre(2));
  cluster_.Restart();
  cluster_.Connect("n0", {.runs = cluster_.RunsOn("n0")});
  EXPECT_THAT(cluster_.Running({"jobs"}), ElementsAre(4));
}

TEST_F(FrontEnd, ADemandGetsItsCountAndAReleasedGrantIsFreeAgain) {
  cluster_.AddNodes(1, Host(2));
  const DemandId demand = Ask({}, 1);
  EXPECT_THAT(Changes(), ElementsAre("grant 1 on n0"));
  ASSERT_OK(front_ends().SetCount(demand, 5));
  EXPECT_THAT(Changes(), ElementsAre("grant 2 on n0"));
  ASSERT_OK(front_ends().Release(1));
  EXPECT_THAT(Changes(), ElementsAre("grant 3 on n0"));
  ASSERT_OK(front_ends().RemoveDemand(demand));
  ASSERT_OK(front_ends().Release(2));
  EXPECT_THAT(Changes(), IsEmpty());
  EXPECT_ERROR(front_ends().Release(2), "there is no grant 2");
  EXPECT_ERROR(front_ends().SetCount(demand, 1), "there is no demand 1");
}

TEST_F(FrontEnd, OneCommandTurnsAGrantIntoRunningJobsOrChangesNothing) {
  cluster_.AddNodes(2, Host(4, 1));
  Ask({.needs = {3000, 0, {}, kWholeGpu}}, 1, {.preferred = {1}});
  const TestCluster::Work half{.queue = "role", .needs = Gpus(0.5)};
  EXPECT_ERROR(Accept(1, {half, half, half}), "need more than the grant's");
  EXPECT_ERROR(Accept(1, {{.queue = "jobs"}}), "the grant is for queue 'role'");
  EXPECT_TRUE(cluster_.view().state.jobs.empty());

  const uint64_t rows = cluster_.view().state.sequence;
  ASSERT_OK(Accept(1, {half, half}));
  EXPECT_EQ(cluster_.view().state.sequence, rows + 1);
  EXPECT_THAT(cluster_.TakeOrders(), ElementsAre("launch 1_0.1 on n1", "launch 2_0.1 on n1"));
  EXPECT_ERROR(Accept(1, {half}), "there is no grant 1");
}

TEST_F(FrontEnd, AvoidedNodesAreNeverGrantedAndPreferredOnesFirst) {
  cluster_.AddNodes(3, Host(1));
  Ask({}, 3, {.preferred = {2}, .avoided = {0}});
  EXPECT_THAT(Changes(), ElementsAre("grant 1 on n2", "grant 2 on n1"));
  EXPECT_EQ(cluster_.NodeOf(cluster_.Submit({.queue = "role"})), "n0");
}

TEST_F(FrontEnd, WorkWithTheBetterClaimRevokesGrantsBeforeItPreempts) {
  cluster_.AddNodes(2, Host(1));
  cluster_.Submit({.priority_class = "background"});
  Ask({}, 1);
  EXPECT_EQ(cluster_.NodeOf(cluster_.Submit({.queue = "jobs"})), "n1");
  EXPECT_THAT(Changes(), ElementsAre("grant 1 on n1", "revoke 1 on n1"));
  EXPECT_THAT(cluster_.Terminating(), IsEmpty());
}

TEST_F(FrontEnd, ADemandPreemptsAndIsGrantedWhenTheVictimHasGone) {
  cluster_.AddNodes(1, Host(2));
  cluster_.Submit({.queue = "jobs", .count = 2, .preemptible = true});
  Ask({}, 2);
  EXPECT_THAT(Changes(), IsEmpty());
  EXPECT_EQ(cluster_.StopTerminating(), 1);
  EXPECT_THAT(Changes(), ElementsAre(HasSubstr("grant")));
}

TEST_F(FrontEnd, GrantsGoWithTheirNodeAndTheirQueue) {
  cluster_.AddNodes(3, Host(1));
  Ask({}, 3);
  Changes();
  cluster_.Cordon(v1::CORDON_KIND_NODE, "n0");
  cluster_.Disconnect("n1");
  ASSERT_OK(cluster_.core().DeleteQueue("role", "admin"));
  EXPECT_THAT(Changes(), ElementsAre("revoke 1 on n0", "revoke 2 on n1", "revoke 3 on n2"));
}

}  // namespace
}  // namespace berth
