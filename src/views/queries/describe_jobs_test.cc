#include "views/queries/describe_jobs.h"

#include "base/testing.h"

namespace berth {
namespace {

TEST(Describe, ARunThatIsSlowToStartSaysWhatItWaitsFor) {
  View view;
  view.presence.nodes.Set(1, {.connection = 1});
  const auto progress = std::make_shared<JobProgress>();
  progress->fields.set_node_id(1);
  v1::Run run;
  run.set_node("hosts/n");
  progress->runs.Append(run);
  const Job job{.stored_progress = progress, .state = v1::JOB_STATE_ACTIVE};
  EXPECT_EQ(JobDescriber(view).Reason(job), "");
  run.set_waits_for("its directory /data");
  progress->runs.ReplaceLast(run);
  EXPECT_EQ(JobDescriber(view).Reason(job), "starting on hosts/n: waiting for its directory /data");
}

}  // namespace
}  // namespace berth
