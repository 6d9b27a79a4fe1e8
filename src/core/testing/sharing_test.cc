// Tests of what keeps one job or user from holding up the others: a job with a claim can start
// elsewhere, and submissions have bounds.
#include "core/jobs/user_limits.h"
#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(Claims, AJobThatWaitsForItsVictimTakesRoomThatComesFreeElsewhere) {
  for (const char* traits : {"", "pool: 'other'"}) {
    SCOPED_TRACE(traits);
    TestCluster cluster;
    cluster.AddQueue("q", 1, "limits {resource: 'cpu' amount: 2000}");
    cluster.AddNode("b", Host(2), traits);
    const JobId other = cluster.Submit({.needs = Cpus(2)});
    cluster.AddNode("a", Host(2));
    const JobId victim = cluster.Submit({.needs = Cpus(2), .preemptible = true});
    const JobId urgent =
        cluster.Submit({.queue = "q", .needs = Cpus(2), .priority_class = "urgent"});
    const JobId later = cluster.Submit({.needs = Cpus(2)});
    ASSERT_THAT(cluster.Terminating(), ElementsAre(victim));

    cluster.Finish(other);
    EXPECT_EQ(cluster.NodeOf(urgent), "b");
    EXPECT_EQ(cluster.NodeOf(later), "");
  }
}

TEST(Claims, AGangKeepsItsFreeNodeAndGivesUpTheVictims) {
  TestCluster cluster;
  cluster.AddNode("a", Host(2));
  cluster.Submit({.needs = Cpus(2), .preemptible = true});
  cluster.AddNode("b", Host(2));
  const JobId gang =
      cluster.Submit({.needs = Cpus(2), .priority_class = "urgent", .gang = "size: 2"});
  ASSERT_EQ(cluster.Terminating().size(), 1U);
  cluster.AddNode("c", Host(2));
  EXPECT_THAT((std::set{cluster.NodeOf(gang), cluster.NodeOf(Member(gang, 1))}),
              ElementsAre("b", "c"));
}

TEST(Claims, MoreUrgentWorkGetsTheFreeRoomFirst) {
  TestCluster cluster;
  cluster.AddNode("a", Host(1));
  cluster.Submit({.priority_class = "background"});
  const JobId claimant = cluster.Submit({});
  const JobId urgent = cluster.Submit({.priority_class = "urgent"});
  cluster.AddNode("b", Host(1));
  EXPECT_EQ(cluster.NodeOf(urgent), "b");
  cluster.AddNode("c", Host(1));
  EXPECT_EQ(cluster.NodeOf(claimant), "c");
}

TEST(Bounds, AnArrayThatComesApartCostsOnlyItsOwner) {
  Policy policy;
  policy.administrator = "admin";
  policy.max_jobs = 8;
  TestCluster cluster(policy);
  const JobId array = cluster.Submit({.count = 100, .owner = "ana"});
  const auto may_split = [&](JobRange range) {
    return CheckMaySplit(cluster.core().model(), policy, {&range, 1});
  };
  EXPECT_TRUE(may_split(JobRange::Of(Member(array, 1))).ok());
  for (uint32_t index = 1; index < 20; index += 2)
    cluster.Reprioritize(JobRange::Of(Member(array, index)), 1);

  EXPECT_THAT(ErrorOf(cluster.TrySubmit({{.owner = "ana"}})), HasSubstr("--max-user-jobs"));
  EXPECT_THAT(ErrorOf(may_split(JobRange::Of(Member(array, 50)))), HasSubstr("the whole array"));
  EXPECT_TRUE(may_split(cluster.job(Member(array, 50)).range()).ok());
  EXPECT_TRUE(cluster.TrySubmit({{.owner = "ben"}}).ok());
}

}  // namespace
}  // namespace berth
