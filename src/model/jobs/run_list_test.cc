#include "model/jobs/run_list.h"

#include "base/testing.h"
#include "model/jobs/job.h"

namespace berth {
namespace {

v1::Run RunEndedBy(uint32_t number, v1::Loss loss) {
  v1::Run run;
  run.set_number(number);
  run.mutable_end()->set_loss(loss);
  return run;
}

TEST(RunList, ACopySharesTheEarlierRunsAndKeepsItsOwnEnd) {
  RunList before;
  before.Append(RunEndedBy(1, v1::LOSS_PREEMPTION));
  before.Append(RunEndedBy(2, v1::LOSS_PREEMPTION));
  RunList after = before;
  after.ReplaceLast(RunEndedBy(2, v1::LOSS_NODE_FAULT));
  after.Append(RunEndedBy(3, v1::LOSS_GANG_RETRY));

  EXPECT_EQ(&before.Numbered(1), &after.Numbered(1));
  EXPECT_EQ(before.size(), 2);
  EXPECT_EQ(before.counts().preemptions, 2);
  EXPECT_EQ(after.size(), 3);
  EXPECT_EQ(after.counts().preemptions, 1);
  EXPECT_EQ(after.counts().node_faults, 1);
  EXPECT_EQ(after.counts().gang_retries, 1);
}

TEST(RunList, AVeryLongListIsFreedWithoutRecursion) {
  RunList runs;
  for (int at = 0; at < 200'000; ++at) runs.Append({});
  EXPECT_EQ(runs.size(), 200'000);
}

TEST(RunList, ARecordHasTheRunsOldestFirst) {
  stored::JobRecord record;
  for (const uint32_t number : {1, 2, 3})
    *record.mutable_progress()->add_runs() = RunEndedBy(number, v1::LOSS_PREEMPTION);
  record.mutable_progress()->set_reason("preempted");
  const Job job = ReadJob(record, ReadSubmission(record, nullptr, nullptr));
  EXPECT_EQ(job.LastRun()->number(), 3U);
  EXPECT_EQ(job.runs().counts().preemptions, 3);

  stored::JobRecord written;
  WriteRecord(job, RecordDetail::kWithoutSubmission, written);
  EXPECT_EQ(written.SerializeAsString(), record.SerializeAsString());
}

}  // namespace
}  // namespace berth
