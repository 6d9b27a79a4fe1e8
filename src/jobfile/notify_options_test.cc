#include "jobfile/notify_options.h"

#include "base/testing.h"
#include "jobfile/script.h"

namespace berth {
namespace {

Result<JobDrafts> ReadNotifying(const std::string& directives) {
  const std::vector<std::string> command = {"s.sh"};
  return ReadScript("#!/bin/sh\n" + directives, command);
}

TEST(NotifyOptions, EventsAddUp) {
  struct Case {
    const char* directives;
    const char* want;
    bool best_effort = false;
    size_t warnings = 0;
  };
  const std::vector<Case> cases = {
      {.directives = "#BERTH --notify failure,Start --notify start", .want = "start,failure"},
      {.directives = "#BERTH --notify time-limit@30m,end", .want = "end,time-limit@30m"},
      {.directives = "#BERTH --notify start --notify none,end", .want = "end"},
      {.directives = "#SBATCH --mail-type=all", .want = "start,end,failure", .best_effort = true},
      {.directives = "#SBATCH --mail-type=NONE", .want = ""},
      {.directives = "#BERTH --notify start\n#SBATCH --mail-type=END", .want = "start,end"},
      {.directives = "#SBATCH --mail-type=TIME_LIMIT_80,TIME_LIMIT_90,REQUEUE",
       .want = "time-limit@80%",
       .best_effort = true,
       .warnings = 1}};
  for (const Case& one : cases) {
    SCOPED_TRACE(one.directives);
    const JobDrafts drafts = ReadNotifying(one.directives).value();
    EXPECT_EQ(FormatNotify(drafts.jobs[0].spec.notify()), one.want);
    EXPECT_EQ(drafts.jobs[0].spec.notify().best_effort(), one.best_effort);
    EXPECT_EQ(drafts.warnings.size(), one.warnings);
  }
}

TEST(NotifyOptions, AMistakeIsNamed) {
  EXPECT_ERROR(ReadNotifying("#BERTH --notify failur"), "did you mean 'failure'?");
  EXPECT_ERROR(ReadNotifying("#BERTH --notify end,"), "'' is not start");
  EXPECT_ERROR(ReadNotifying("#BERTH --notify end@5m"), "only time-limit takes an @");
  EXPECT_ERROR(ReadNotifying("#BERTH --notify time-limit@100%"), "99");
}

}  // namespace
}  // namespace berth
