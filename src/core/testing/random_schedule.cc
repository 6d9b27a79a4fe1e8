#include "core/testing/random_schedule.h"

namespace berth {
namespace {

int64_t CountFirings(const v1::Schedule& schedule) {
  return schedule.submitted() + schedule.skipped() + schedule.refused();
}

void FireTwice(TestCluster& cluster, const v1::Schedule& due) {
  const State before = cluster.core().state();
  for (int round = 0; round < 2; ++round) {
    cluster.core().FireSchedule(due, FromMicros(due.next_time_us() + 1),
                                PrepareSubmit(RequestOfSchedule(before, due), due.owner()));
    cluster.Settle();
  }
  const State& state = cluster.core().state();
  const v1::Schedule after = FindSchedule(state, due.owner(), due.name()).value().facts();
  EXPECT_EQ(CountFirings(after), CountFirings(due) + 1);
  EXPECT_EQ(after.skipped() > due.skipped(),
            due.first_job() != 0 && before.IsLive(due.first_job()));
  EXPECT_EQ(state.next_number - before.next_number,
            static_cast<uint64_t>(after.submitted() - due.submitted()));
}

}  // namespace

void RandomSchedule::Act(TestCluster& cluster) {
  if (random_() % 12 != 0) return;
  const std::vector<stored::Schedule> schedules = AllSchedules(cluster.core().state());
  if (schedules.empty()) return Create(cluster);
  if (random_() % 8 != 0) return FireTwice(cluster, schedules[0].facts());
  cluster.core().RemoveSchedule(schedules[0].facts());
  cluster.Settle();
}

void RandomSchedule::Create(TestCluster& cluster) {
  stored::Schedule schedule;
  schedule.mutable_facts()->set_owner("user");
  schedule.mutable_facts()->set_name("random");
  v1::SubmitRequest request;
  *request.add_jobs() =
      TestCluster::Work{.count = static_cast<uint32_t>(1 + random_() % 3)}.ToSpec();
  ASSERT_OK(cluster.core().CreateSchedule(schedule, request, /*dry_run=*/false));
  cluster.Settle();
}

}  // namespace berth
