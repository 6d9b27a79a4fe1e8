#include "core/schedules/schedules.h"

#include "core/testing/test_cluster.h"

namespace berth {
namespace {

class SchedulesTest : public testing::Test {
 protected:
  SchedulesTest() {
    cluster_.AddQueue("night");
    cluster_.AddNode("n", Host(4));
  }

  Status Add(const std::string& owner, const std::string& name) {
    stored::Schedule schedule;
    schedule.mutable_facts()->set_owner(owner);
    schedule.mutable_facts()->set_name(name);
    schedule.mutable_facts()->add_queues("night");
    v1::SubmitRequest request;
    *request.add_jobs() = TestCluster::Work{.queue = "night", .needs = Cpus(2)}.ToSpec();
    Status added = cluster_.core().CreateSchedule(schedule, request, /*dry_run=*/false).status();
    cluster_.Settle();
    return added;
  }

  v1::Schedule Backup() { return FindSchedule(state(), "ana", "backup").value().facts(); }

  void Fire(const v1::Schedule& due) {
    cluster_.Pass(std::chrono::minutes(1));
    cluster_.core().FireSchedule(due, cluster_.now() + std::chrono::minutes(1),
                                 PrepareSubmit(RequestOfSchedule(state(), due), due.owner()));
    cluster_.Settle();
  }

  const State& state() { return cluster_.core().state(); }

  TestCluster cluster_;
};

TEST_F(SchedulesTest, AFiringHappensOnceEvenAcrossARestart) {
  ASSERT_OK(Add("ana", "backup"));
  const v1::Schedule due = Backup();
  Fire(due);
  cluster_.Finish({Backup().first_job(), 0});
  cluster_.Restart();
  Fire(due);
  EXPECT_EQ(Backup().submitted(), 1);
  EXPECT_EQ(state().next_number, 2U);
}

TEST_F(SchedulesTest, AFiringIsSkippedWhileTheJobsOfAnEarlierOneAreLive) {
  ASSERT_OK(Add("ana", "backup"));
  for (int round = 0; round < 3; ++round) Fire(Backup());
  EXPECT_EQ(Backup().skipped(), 2);
  EXPECT_EQ(Backup().last_firing().reason(), "job 1 had not ended");
  cluster_.Finish({1, 0});
  Fire(Backup());
  EXPECT_EQ(Backup().first_job(), 2U);
  EXPECT_EQ(Backup().last_firing().reason(), "");
}

TEST_F(SchedulesTest, ARefusedFiringKeepsItsReasonAndTheScheduleGoesOn) {
  ASSERT_OK(Add("ana", "backup"));
  cluster_.UpdateQueue("night", "maxima {cpu_millis: 1000}");
  Fire(Backup());
  EXPECT_EQ(Backup().last_firing().outcome(), v1::FIRING_OUTCOME_REFUSED);
  EXPECT_THAT(Backup().last_firing().reason(), testing::HasSubstr("night"));
  cluster_.UpdateQueue("night", "maxima {cpu_millis: 2000}");
  Fire(Backup());
  EXPECT_EQ(Backup().submitted(), 1);
}

TEST_F(SchedulesTest, NamesAndTheLimitAreForEachOwner) {
  ASSERT_OK(Add("ana", "backup"));
  EXPECT_ERROR(Add("ana", "backup"), "you have a schedule 'backup' already");
  cluster_.checks_invariants = false;
  for (size_t at = 1; at < kSchedulesPerUser; ++at) ASSERT_OK(Add("ana", std::to_string(at)));
  EXPECT_ERROR(Add("ana", "more"), "which is the limit");
  ASSERT_OK(Add("an", "backup"));
}

TEST_F(SchedulesTest, AScheduleKeepsItsQueueAndGoesWithItsOwner) {
  ASSERT_OK(Add("ana", "backup"));
  EXPECT_ERROR(cluster_.core().DeleteQueue("night", "admin"), "berth unschedule --user ana");
  EXPECT_EQ(cluster_.core().RemoveUser("ana", "admin").value().removed_schedules(), 1);
  EXPECT_TRUE(state().records.empty());
  ASSERT_OK(cluster_.core().DeleteQueue("night", "admin"));
}

}  // namespace
}  // namespace berth
