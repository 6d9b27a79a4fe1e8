#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr const char* kAllOutcomes =
    "notify {events: [NOTICE_EVENT_START, NOTICE_EVENT_END, NOTICE_EVENT_FAILURE]}";

Policy WithNotices() { return {.min_run_time = {}, .sends_notices = true}; }

// Empties the outbox as the server would, and returns the summaries.
std::vector<std::string> TakeNotices(TestCluster& cluster) {
  std::vector<std::string> summaries;
  for (bool any = true; std::exchange(any, false);) {
    for (const auto& [key, notice] : OldestNoticeOfEachOwner(cluster.core().state())) {
      summaries.push_back(notice.summary());
      cluster.core().RemoveNotice(key);
      any = true;
    }
  }
  cluster.Settle();
  return summaries;
}

TEST(Notices, AnArrayGetsOneForEachEventAcrossARestart) {
  TestCluster cluster(WithNotices());
  cluster.AddNode("n", Host(3));
  const JobId array = cluster.Submit({.count = 3, .more = kAllOutcomes});
  cluster.ReportStart("n", {Member(array, 0), 1});
  EXPECT_THAT(TakeNotices(cluster), ElementsAre("Array 1 (true) has started"));
  cluster.ReportExit("n", {Member(array, 0), 1}, 3);

  cluster.Restart();
  cluster.Connect("n", {.runs = {{Member(array, 1), 1}, {Member(array, 2), 1}}});
  cluster.ReportStart("n", {Member(array, 1), 1});
  cluster.ReportExit("n", {Member(array, 1), 1}, 4);
  cluster.Finish(Member(array, 2));
  EXPECT_THAT(TakeNotices(cluster),
              ElementsAre("Array 1 (true): member 1_0 has failed with exit code 3",
                          "Array 1 (true) has ended: 1 succeeded, 2 failed, 0 cancelled"));
  EXPECT_TRUE(cluster.view().state.records.empty());
}

TEST(Notices, TheEndCountsMembersThatAreCancelledInTheSameCommit) {
  TestCluster cluster(WithNotices());
  cluster.AddNode("n", Host(1));
  const JobId array = cluster.Submit(
      {.count = 50, .more = "at_once: 1 max_failures: 1 notify {events: NOTICE_EVENT_END}"});
  cluster.ReportExit("n", {array, 1}, 1);
  EXPECT_THAT(TakeNotices(cluster),
              ElementsAre("Array 1 (true) has ended: 0 succeeded, 1 failed, 49 cancelled"));
}

TEST(Notices, AGangOfSeveralSubmissionsCountsAsOne) {
  TestCluster cluster(WithNotices());
  cluster.AddNode("n", Host(2));
  const TestCluster::Work member{.gang = "id: 'g' size: 2", .more = kAllOutcomes};
  const JobId first = cluster.Submit(member);
  EXPECT_ERROR(cluster.TrySubmit({{.gang = member.gang}}), "have another --notify");
  const JobId second = cluster.Submit(member);
  for (const JobId id : {first, second}) cluster.ReportStart("n", {id, 1});
  for (const JobId id : {first, second}) cluster.Finish(id);
  EXPECT_THAT(TakeNotices(cluster),
              ElementsAre("Gang 1 (true) has started",
                          "Gang 1 (true) has ended: 2 succeeded, 0 failed, 0 cancelled"));
}

TEST(Notices, NeitherARetriedRunNorTheOwnersCancelIsAFailure) {
  TestCluster cluster(WithNotices());
  cluster.AddNode("n", Host(1));
  const char* asks = "retries: 1 notify {events: NOTICE_EVENT_FAILURE}";
  const JobId retried = cluster.Submit({.more = asks});
  cluster.ReportExit("n", {retried, 1}, 1);
  cluster.core().Cancel(std::array{JobRange::Of(cluster.Submit({.more = asks}))}, "user", "");
  EXPECT_THAT(TakeNotices(cluster), IsEmpty());
  cluster.core().Cancel(std::array{JobRange::Of(cluster.Submit({.more = asks}))}, "root", "");
  cluster.Settle();
  EXPECT_THAT(TakeNotices(cluster), ElementsAre("Job 3 (true) was cancelled"));
}

TEST(Notices, TheTimeLimitIsToldOnceAcrossRestarts) {
  using std::chrono::minutes;
  TestCluster cluster(WithNotices());
  cluster.AddNode("n", Host(1));
  const JobId job =
      cluster.Submit({.time = minutes(100), .more = "notify {events: NOTICE_EVENT_TIME_LIMIT}"});
  cluster.ReportStart("n", {job, 1});
  cluster.Pass(minutes(89));
  cluster.Restart();
  cluster.Connect("n", {.runs = {{job, 1}}});
  EXPECT_THAT(TakeNotices(cluster), IsEmpty());
  cluster.Pass(minutes(1));
  EXPECT_THAT(TakeNotices(cluster), ElementsAre("Job 1 (true) reaches its time limit in 10m"));
  cluster.Restart();
  EXPECT_THAT(TakeNotices(cluster), IsEmpty());
}

TEST(Notices, OneOwnersFloodTakesNoRoomFromAnother) {
  TestCluster cluster(WithNotices());
  const char* asks = "notify {events: NOTICE_EVENT_END}";
  std::vector<TestCluster::Work> flood(NoticeOutbox::kMaxPerOwner + 5, {.more = asks});
  ASSERT_OK(cluster.TrySubmit(flood).status());
  const JobId other = cluster.Submit({.owner = "user2", .more = asks});
  std::vector<JobRange> ranges;
  for (uint64_t number = 1; number < other.number; ++number) ranges.push_back({number});
  cluster.core().Cancel(ranges, "user", "");
  cluster.Settle();
  cluster.Restart();
  cluster.Cancel(JobRange::Of(other));
  cluster.Cancel(JobRange::Of(cluster.Submit({.more = asks})));

  const State& state = cluster.view().state;
  EXPECT_EQ(CountWaitingNotices(state), NoticeOutbox::kMaxPerOwner + 1);
  EXPECT_EQ(ReadDroppedNotices(state).count(), 6);
  EXPECT_EQ(OldestNoticeOfEachOwner(state).size(), 2U);
}

TEST(Notices, ThoseThatWouldNeverBeSentAreRefusedOrWarnedOf) {
  TestCluster without;
  EXPECT_ERROR(without.TrySubmit({{.more = kAllOutcomes}}), "without --notify-command");
  const Admitted admitted =
      without.TrySubmit({{.more = "notify {events: NOTICE_EVENT_END best_effort: true}"}}).value();
  EXPECT_FALSE(admitted.warning.empty());
  without.Cancel(JobRange::Of(admitted.first));
  EXPECT_TRUE(without.view().state.records.empty());

  TestCluster with(WithNotices());
  EXPECT_ERROR(with.TrySubmit({{.more = "notify {events: NOTICE_EVENT_TIME_LIMIT}"}}), "no --time");
}

}  // namespace
}  // namespace berth
