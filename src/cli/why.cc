// `berth why`.
#include "base/system.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/job_text.h"
#include "cli/selection.h"

namespace berth::cli {
namespace {

std::string DescribeEstimate(int64_t start_time_us) {
  if (start_time_us == 0) return "unknown";
  const Time start = FromMicros(start_time_us);
  return fmt::format("about {} (in {}), if jobs run to their time limits", FormatTime(start),
                     FormatDuration(std::max(start - WallNow(), Duration())));
}

void PrintExplanation(const v1::Explanation& why, const v1::JobCounts& members) {
  const char* whose = Total(members) > 0 ? ", for its next member" : "";
  Table table;
  table.AddFact("Job", why.short_id());
  table.AddFact("State", StateCell(why.state()));
  table.AddFact("Members", DescribeCounts(members));
  table.AddFact("Reason", why.reason());
  // Only the first line of each kind has a label.
  std::string label = "Nodes";
  for (const auto& exclusion : why.excluded()) {
    table.AddFact(std::exchange(label, ""), fmt::format("{} of {}: {}", exclusion.nodes(),
                                                        why.known_nodes(), exclusion.cause()));
  }
  if (why.place() > 0)
    table.AddFact("Place", fmt::format("{} of {} queued{}", why.place(), why.queued(), whose));
  label = "Share";
  for (const v1::ShareStatus& share : why.shares()) {
    table.AddFact(
        std::exchange(label, ""),
        fmt::format("{} has {} of pool {}, and its fair share is {}",
                    share.user().empty() ? "queue " + share.queue() : "user " + share.user(),
                    Percent(share.share()), share.pool(), Percent(share.fair_share())));
  }
  if (why.state() == v1::JOB_STATE_QUEUED)
    table.AddFact("Start", DescribeEstimate(why.estimated_start_time_us()) + whose);
  label = "Would help";
  for (const std::string& advice : why.advice()) table.AddFact(std::exchange(label, ""), advice);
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
    if (flags.operands.size() != 1) return Misuse("name one job");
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
