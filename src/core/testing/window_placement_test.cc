// What the scheduler starts, reserves and says around operators' reservations and windows.
#include "core/testing/test_cluster.h"

namespace berth {
namespace {

using namespace std::chrono_literals;

// Two nodes of 4 CPUs.
class AroundAWindow : public testing::Test {
 protected:
  AroundAWindow() { cluster_.AddNodes(2, Host(4)); }

  // From 10 h to 12 h after the beginning.
  void Announce(const std::vector<std::string>& nodes, bool is_maintenance = true) {
    cluster_.Reserve("w", nodes, begin_ + 10h, begin_ + 12h, is_maintenance);
  }
  void PassUntil(Duration time) { cluster_.Pass(begin_ + time - cluster_.now()); }
  bool Runs(JobId id) const { return !cluster_.NodeOf(id).empty(); }
  // Teaches that the command takes so long.
  void RunOnce(const std::string& command, Duration time) {
    const JobId id = cluster_.Submit({.command = command});
    cluster_.Pass(time);
    cluster_.Finish(id);
  }
  Duration EstimateOf(JobId id) const {
    return FromMicros(cluster_.Explain(id).estimated_start_time_us()) - begin_;
  }

  TestCluster cluster_;
  Time begin_ = cluster_.now();
};

TEST_F(AroundAWindow, AJobStartsIfItsLimitEndsInTimeAndOtherwiseAfterTheWindow) {
  Announce({"n0", "n1"});
  const JobId late = cluster_.Submit({.time = 10h + 1s});
  EXPECT_TRUE(Runs(cluster_.Submit({.time = 10h})));
  EXPECT_THAT(cluster_.Why(late),
              HasReason("code: REASON_RESERVATION_AHEAD name: 'w' value: 'maintenance' nodes: 2"));
  EXPECT_EQ(EstimateOf(late), 12h);
  PassUntil(11h);
  EXPECT_THAT(cluster_.Why(late), HasReason("code: REASON_IN_RESERVATION name: 'w'"));
  cluster_.StopTerminating();
  PassUntil(12h);
  EXPECT_TRUE(Runs(late));
}

TEST_F(AroundAWindow, WithoutALimitAJobNeedsAPredictionAndMustBeRequeued) {
  RunOnce("long", 4h);
  RunOnce("short", 1h);
  Announce({"n0", "n1"});
  PassUntil(7h);
  const JobId too_long = cluster_.Submit({.command = "long"});
  const JobId only_once = cluster_.Submit({.no_requeue = true, .command = "short"});
  EXPECT_TRUE(Runs(cluster_.Submit({.command = "short"})));
  EXPECT_THAT(cluster_.Why(too_long), HasReason("code: REASON_RESERVATION_AHEAD"));
  EXPECT_THAT(cluster_.Why(only_once), HasReason("code: REASON_RESERVATION_AHEAD"));
}

TEST_F(AroundAWindow, AJobThatNobodyCanPredictCountsAsAnHour) {
  Announce({"n0", "n1"});
  PassUntil(8h);
  EXPECT_TRUE(Runs(cluster_.Submit({})));
  PassUntil(9h);
  EXPECT_FALSE(Runs(cluster_.Submit({})));
  PassUntil(9h + 55min);
  EXPECT_TRUE(Runs(cluster_.Submit({.preemptible = true, .more = "grace_ms: 60000"})));
  EXPECT_FALSE(Runs(cluster_.Submit({.preemptible = true, .more = "grace_ms: 600000"})));
}

TEST_F(AroundAWindow, ARunIsGoneOnTimeIfTheNoticeAllowsThat) {
  const JobId in_time = cluster_.Submit({.more = "grace_ms: 30000"});
  const JobId late = cluster_.Submit({.more = "grace_ms: 90000"});
  cluster_.Reserve("w", {"n0", "n1"}, begin_ + 60s, begin_ + 1h, /*maintenance=*/true);
  PassUntil(29s);
  EXPECT_THAT(cluster_.Terminating(), testing::IsEmpty());
  PassUntil(30s);
  EXPECT_THAT(cluster_.Terminating(), testing::ElementsAre(in_time));
  PassUntil(54s);
  EXPECT_THAT(cluster_.Terminating(), testing::ElementsAre(in_time, late));
}

TEST_F(AroundAWindow, LongJobsGoToTheOtherNodes) {
  Announce({"n0"});
  EXPECT_EQ(cluster_.NodeOf(cluster_.Submit({.time = 20h})), "n1");
}

TEST_F(AroundAWindow, NothingIsReservedForAGangThatWouldStartTooLate) {
  cluster_.Submit({.time = 6h});
  Announce({"n1"});
  const JobId gang = cluster_.Submit({.needs = Cpus(4), .time = 5h, .gang = "size: 2"});
  EXPECT_TRUE(Runs(cluster_.Submit({.needs = Cpus(4), .time = 9h})));
  EXPECT_EQ(EstimateOf(gang), 12h);
}

TEST_F(AroundAWindow, AGangThatEndsInTimeGetsItsBackfillReservation) {
  const JobId first = cluster_.Submit({.time = 6h});
  Announce({"n1"});
  const JobId gang = cluster_.Submit({.needs = Cpus(4), .time = 4h, .gang = "size: 2"});
  EXPECT_FALSE(Runs(cluster_.Submit({.needs = Cpus(4), .time = 9h})));
  PassUntil(6h);
  cluster_.Finish(first);
  EXPECT_TRUE(Runs(gang));
}

TEST_F(AroundAWindow, AReservationsJobsWaitForItsStartAndKeepToItsNodes) {
  Announce({"n1"}, /*is_maintenance=*/false);
  const JobId array = cluster_.Submit({.needs = Cpus(4), .count = 2, .where = "reservation: 'w'"});
  EXPECT_THAT(cluster_.Why(array), HasReason("code: REASON_RESERVATION_NOT_STARTED name: 'w'"));
  EXPECT_EQ(EstimateOf(array), 10h);
  cluster_.Restart();
  for (const char* node : {"n0", "n1"}) cluster_.Connect(node, {});
  PassUntil(10h);
  EXPECT_EQ(cluster_.NodeOf(array), "n1");
  EXPECT_THAT(cluster_.Why(Member(array, 1)), HasReason("code: REASON_OUTSIDE_RESERVATION"));
  PassUntil(12h);
  EXPECT_EQ(cluster_.NodeOf(array), "n1");
  EXPECT_EQ(cluster_.NodeOf(Member(array, 1)), "n0");
}

TEST_F(AroundAWindow, AJobIsToldOfALaterWindowThatKeepsItOutOfItsReservation) {
  Announce({"n0", "n1"}, /*is_maintenance=*/false);
  cluster_.Reserve("m", {"n0"}, begin_ + 13h, begin_ + 14h, /*maintenance=*/true);
  const JobId single = cluster_.Submit({.time = 4h, .where = "reservation: 'w'"});
  EXPECT_EQ(cluster_.Explain(single).reasons_size(), 1) << "it can start on n1";

  cluster_.Reserve("later", {"n1"}, begin_ + 13h + 30min, begin_ + 14h, /*maintenance=*/true);
  EXPECT_THAT(cluster_.Why(single), HasReason("code: REASON_RESERVATION_NOT_STARTED name: 'w'"));
  EXPECT_THAT(cluster_.Why(single), HasReason("code: REASON_RESERVATION_AHEAD name: 'm' nodes: 1"));
  EXPECT_THAT(
      cluster_.Explain(single).advice(),
      testing::Contains("with a --time under 3h, it could start in 'w' and end before 'm'"));
}

TEST_F(AroundAWindow, ALaterReservationOfTheSameNameIsNotTheJobs) {
  cluster_.Submit({.needs = Cpus(4), .count = 2, .time = 1h});
  Announce({"n0", "n1"}, /*is_maintenance=*/false);
  const JobId job = cluster_.Submit({.time = 20h, .where = "reservation: 'w'"});
  cluster_.Unreserve("w");
  Announce({"n0", "n1"}, /*is_maintenance=*/false);
  PassUntil(11h);
  cluster_.StopTerminating();
  EXPECT_THAT(cluster_.Why(job), HasReason("code: REASON_IN_RESERVATION"));
}

TEST_F(AroundAWindow, NobodyIsPreemptedForAJobThatTheWindowKeepsOut) {
  cluster_.Submit({.needs = Cpus(4), .count = 2, .priority_class = "background"});
  Announce({"n0", "n1"});
  cluster_.Submit({.time = 11h});
  EXPECT_THAT(cluster_.Terminating(), testing::IsEmpty());
}

TEST_F(AroundAWindow, AClaimIsDroppedIfItsVictimsTakeTooLong) {
  cluster_.Submit({.needs = Cpus(4), .count = 2, .priority_class = "background"});
  Announce({"n0", "n1"});
  const JobId job = cluster_.Submit({.time = 10h});
  EXPECT_THAT(cluster_.Terminating(), testing::SizeIs(1));
  cluster_.Pass(1s);
  cluster_.StopTerminating();
  EXPECT_THAT(cluster_.Why(job), HasReason("code: REASON_RESERVATION_AHEAD"));
}

TEST(HeldJobs, AreNotExpectedToStartBeforeThereIsRoom) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  cluster.Submit({.needs = Cpus(4), .time = 5h});
  const JobId later = cluster.Submit({.time = 1h, .more = "begin_after_ms: 60000"});
  const JobId array = cluster.Submit({.count = 3, .time = 1h, .more = "at_once: 1"});
  const auto wait_of = [&](JobId id) {
    return FromMicros(cluster.Explain(id).estimated_start_time_us()) - cluster.now();
  };
  EXPECT_EQ(wait_of(later), 5h);
  EXPECT_EQ(wait_of(array), 5h);
  EXPECT_EQ(wait_of(Member(array, 2)), 7h);
  EXPECT_THAT(cluster.Explain(Member(array, 2)).advice(), testing::IsEmpty());
}

TEST(HeldJobs, HaveARangeThatBeginsAtTheirBeginTime) {
  TestCluster cluster;
  cluster.AddNode("n", Host(4));
  cluster.Submit({.needs = Cpus(4)});
  const JobId later = cluster.Submit({.more = "begin_after_ms: 1800000"});
  EXPECT_GE(FromMicros(cluster.Explain(later).earliest_start_time_us()), cluster.now() + 30min);
}

}  // namespace
}  // namespace berth
