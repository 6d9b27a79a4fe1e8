// `berth why`.
#include "base/os/system.h"
#include "base/strings.h"
#include "cli/command.h"
#include "cli/jobs/selection.h"
#include "cli/output/job_text.h"

namespace berth::cli {
namespace {

std::string DescribeEstimate(const v1::Explanation& why) {
  if (why.estimated_start_time_us() == 0) return "unknown";
  const int64_t start = why.estimated_start_time_us();
  const int64_t earliest = why.earliest_start_time_us();
  if (earliest == 0) {
    return fmt::format("{} {} (in {}), if jobs run to their time limits",
                       why.estimate_basis() == v1::ESTIMATE_BASIS_TIME_LIMITS ? "by" : "about",
                       FormatTime(FromMicros(start)), TimeUntil(start));
  }
  if (why.latest_start_time_us() == 0)
    return fmt::format("in {} at the earliest, and later while other jobs go first",
                       TimeUntil(earliest));
  const std::optional<std::string> range = RangeUntil(earliest, why.latest_start_time_us());
  if (!range) return fmt::format("in {}, if jobs run as predicted", TimeUntil(start));
  return fmt::format("in {}, and in {} if jobs run as predicted", *range, TimeUntil(start));
}

void PrintExplanation(const v1::Explanation& why, const v1::JobCounts& members) {
  const char* whose = Total(members) > 0 ? ", for its next member" : "";
  Table table;
  table.AddField("Job", why.short_id());
  table.AddField("State", StateCell(why.state()));
  table.AddField("Members", DescribeCounts(members));
  table.AddField("Reason", why.reason());
  table.AddField("Planned stop", why.planned_stop());
  // Only the first line of each kind has a label.
  std::string label = "Nodes";
  for (const auto& exclusion : why.excluded()) {
    table.AddField(std::exchange(label, ""), fmt::format("{} of {}: {}", exclusion.nodes(),
                                                         why.known_nodes(), exclusion.cause()));
  }
  if (why.place() > 0)
    table.AddField("Place", fmt::format("{} of {} queued{}", why.place(), why.queued(), whose));
  label = "Share";
  for (const v1::ShareStatus& share : why.shares()) {
    table.AddField(
        std::exchange(label, ""),
        fmt::format("{} has {} of pool {}, and its fair share is {}{}",
                    share.user().empty() ? "queue " + share.queue() : "user " + share.user(),
                    Percent(share.share()), share.pool(), Percent(share.fair_share()),
                    DescribePastUse(share)));
  }
  if (why.state() == v1::JOB_STATE_QUEUED) table.AddField("Start", DescribeEstimate(why) + whose);
  if (why.predicted_run_time_ms() > 0) {
    table.AddField("Run time",
                   FormatDuration(std::chrono::milliseconds(why.predicted_run_time_ms())) +
                       ", predicted from jobs that have ended");
  }
  label = "Would help";
  for (const std::string& advice : why.advice()) table.AddField(std::exchange(label, ""), advice);
  table.Print();
}

class Why final : public ClientCommand {
 public:
  Manual manual() const override {
    return {
        .usage = "why ID [flags]",
        .about =
            "Says why a job waits: the cause, the nodes that it rules out, the job's place in its\n"
            "queue, the queue's share, when it may start, and what would help.",
        .examples = "berth why 4812\nberth why 4812_17 --json"};
  }

  Options options() override { return Join({{JsonOption()}, ServerOptions()}); }

  Result<int> Run(const Flags& flags) override {
    if (flags.operands.size() != 1) return UsageError("name one job");
    v1::Selection selection;
    RETURN_IF_ERROR(SelectIds(flags, selection));
    v1::ExplainRequest request;
    request.set_id(selection.ids(0));
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const v1::Explanation why, client.Explain(request));
    if (PrintedAsJson(why)) return 0;
    v1::GetJobRequest whole;
    whole.set_id(why.short_id());
    ASSIGN_OR_RETURN(const v1::Job job, client.GetJob(whole));
    PrintExplanation(why, job.members());
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> MakeWhy() { return std::make_unique<Why>(); }

}  // namespace berth::cli
