// Dependencies on a step whose name many jobs share.

#include "core/testing/test_cluster.h"

namespace berth {
namespace {

constexpr uint64_t kShards = TargetList::kMinSize + 2;
constexpr uint64_t kMerges = 3;

// The merges are the jobs 1, 3 and 5, each with a template of its own. So they come before most of
// their targets, and those are not adjacent.
class SharedStep : public testing::Test {
 protected:
  SharedStep() {
    cluster_.AddQueue("q");
    cluster_.AddNode("n", Host(64));
  }

  static std::vector<TestCluster::Work> Request(const std::string& when, uint32_t members = 1) {
    std::vector<TestCluster::Work> jobs;
    for (uint64_t at = 0; at < kShards; ++at) {
      if (at < kMerges) {
        jobs.push_back({.queue = "q",
                        .count = members,
                        .priority = static_cast<int32_t>(at),
                        .more = "name: 'merge' dependencies {step: 'shard' when: " + when + "}"});
      }
      jobs.push_back({.queue = "q", .count = members, .more = "name: 'shard'"});
    }
    return jobs;
  }

  static JobId Merge(uint64_t at) { return {2 * at + 1, 0}; }
  static JobId Shard(uint64_t at) { return {at + 1 + std::min(at + 1, kMerges), 0}; }

  void Fail(JobId id) { cluster_.ReportExit("n", {id, 1}, 1); }
  void ExpectMerges(v1::JobState state, uint32_t index = 0) {
    for (uint64_t at = 0; at < kMerges; ++at)
      EXPECT_EQ(cluster_.job(Member(Merge(at), index)).state, state);
  }

  TestCluster cluster_;
};

TEST_F(SharedStep, IsTrackedOnceAndShownAsIds) {
  ASSERT_OK(cluster_.TrySubmit(Request("AFTER_SUCCESS")).status());
  EXPECT_EQ(cluster_.view().state.awaited_lists.size(), 1U);
  EXPECT_EQ(cluster_.job(Merge(0)).shared().dependencies.size(), 1U);
  const v1::JobSpec spec = cluster_.job(Merge(0)).submission->Spec();
  ASSERT_EQ(spec.dependencies_size(), static_cast<int>(kShards));
  for (int at = 0; at < spec.dependencies_size(); ++at)
    EXPECT_EQ(spec.dependencies(at).id(), std::to_string(Shard(at).number));
}

TEST_F(SharedStep, ReleasesItsDependentsWithItsLastJob) {
  ASSERT_OK(cluster_.TrySubmit(Request("AFTER_SUCCESS")).status());
  cluster_.Finish(Shard(0));
  EXPECT_THAT(cluster_.Why(Merge(1)), HasReason("code: REASON_DEPENDENCY job: '4' others: 8"));
  for (uint64_t at = 1; at < kShards; ++at) {
    ExpectMerges(v1::JOB_STATE_QUEUED);
    cluster_.Finish(Shard(at));
  }
  ExpectMerges(v1::JOB_STATE_ACTIVE);
  for (uint64_t at = 0; at < kMerges; ++at) cluster_.Finish(Merge(at));
  EXPECT_TRUE(cluster_.view().state.awaited_lists.empty());
}

TEST_F(SharedStep, IsTrackedAgainAfterARestart) {
  cluster_.Cordon(v1::CORDON_KIND_QUEUE, "q");
  ASSERT_OK(cluster_.TrySubmit(Request("AFTER_ANY")).status());
  cluster_.Cancel(JobRange::Of(Shard(0)));
  cluster_.Restart();
  for (uint64_t at = 1; at < kShards; ++at) {
    EXPECT_TRUE(cluster_.job(Merge(0)).IsHeld());
    cluster_.Cancel(JobRange::Of(Shard(at)));
  }
  EXPECT_TRUE(cluster_.job(Merge(0)).IsReleased());
}

TEST_F(SharedStep, OneFailureCancelsAllDependentsAndLaterOnesToo) {
  ASSERT_OK(cluster_.TrySubmit(Request("AFTER_SUCCESS")).status());
  Fail(Shard(1));
  ExpectMerges(v1::JOB_STATE_CANCELLED);
  EXPECT_THAT(cluster_.job(Merge(2)).progress().reason(),
              testing::EndsWith("job 4 did not succeed"));

  std::string ids;
  for (uint64_t at = 0; at < kShards; ++at)
    ids += fmt::format("dependencies {{id: '{}'}} ", Shard(at).number);
  const Job late = cluster_.job(cluster_.Submit({.queue = "q", .more = ids}));
  EXPECT_EQ(late.shared().dependencies.size(), 1U);
  EXPECT_EQ(late.state, v1::JOB_STATE_CANCELLED);
}

TEST_F(SharedStep, ASuccessMakesThoseThatWaitForFailuresUnneeded) {
  ASSERT_OK(cluster_.TrySubmit(Request("AFTER_FAILURE")).status());
  Fail(Shard(0));
  ExpectMerges(v1::JOB_STATE_QUEUED);
  cluster_.Finish(Shard(1));
  ExpectMerges(v1::JOB_STATE_CANCELLED);
  EXPECT_TRUE(cluster_.job(Merge(0)).IsUnneeded());
}

TEST_F(SharedStep, EachMemberWaitsForItsIndexInEveryArray) {
  ASSERT_OK(cluster_.TrySubmit(Request("AFTER_EACH", 3)).status());
  for (uint64_t at = 0; at < kShards; ++at) {
    ExpectMerges(v1::JOB_STATE_QUEUED, 1);
    cluster_.Finish(Member(Shard(at), 1));
  }
  Fail(Member(Shard(5), 2));
  ExpectMerges(v1::JOB_STATE_QUEUED, 0);
  ExpectMerges(v1::JOB_STATE_ACTIVE, 1);
  ExpectMerges(v1::JOB_STATE_CANCELLED, 2);
}

TEST_F(SharedStep, ACycleThroughItIsRefused) {
  std::vector<TestCluster::Work> jobs = Request("AFTER_SUCCESS");
  jobs.back().more += " dependencies {step: 'merge'}";
  EXPECT_THAT(std::string(MessageOf(cluster_.TrySubmit(jobs).status())),
              testing::HasSubstr("there is a cycle"));
}

}  // namespace
}  // namespace berth
