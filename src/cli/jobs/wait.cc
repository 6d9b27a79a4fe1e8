// `berth wait`.
#include "cli/command.h"
#include "cli/jobs/selection.h"
#include "cli/output/job_text.h"
#include "cli/output/progress_bar.h"

namespace berth::cli {
namespace {

class Wait final : public ClientCommand {
 public:
  Manual manual() const override {
    return {.usage = "wait [ID...] [flags]",
            .about =
                "Waits until the selected jobs have ended. Exits with 0 only if there were some,\n"
                "and each succeeded or waited for a failure that never came. Jobs that have ended\n"
                "before count too, and one that failed counts as its latest retry.",
            .examples = "berth wait 4812\nberth wait --set sweep && ./collect"};
  }

  Options options() override {
    return Join({SelectionOptions(*request_.mutable_selection()),
                 {{"quiet", "", "Prints nothing.", Store(quiet_), "-q"},
                  JsonOption("Prints the counts as JSON.")},
                 ServerOptions(/*with_state_folder=*/false)});
  }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(SelectIds(flags, *request_.mutable_selection()));
    ASSIGN_OR_RETURN(Client client, Connect());
    NoteHiddenJobs(client, request_.selection());
    RETURN_IF_ERROR(PinSelection(client));
    v1::WaitResponse last;
    RETURN_IF_ERROR(RetryWhileDisconnected(client, [&] {
      const ProgressBar bar(!quiet_);
      return client.Wait(request_, [&](const v1::WaitResponse& response) {
        last = response;
        const v1::JobCounts& counts = last.counts();
        bar.Draw(Total(counts) - counts.queued() - counts.active(), Total(counts),
                 DescribeCounts(counts));
      });
    }));
    const v1::JobCounts& counts = last.counts();
    if (!PrintedAsJson(last) && !quiet_) PrintNote(Describe(last));
    return Total(counts) > 0 && counts.succeeded() + last.unneeded() == Total(counts)
               ? 0
               : kExitFailure;
  }

 private:
  static std::string Describe(const v1::WaitResponse& response) {
    if (Total(response.counts()) == 0) return "no jobs match";
    v1::JobCounts needed = response.counts();
    needed.set_cancelled(needed.cancelled() - response.unneeded());
    if (response.unneeded() == 0) return DescribeCounts(needed);
    return fmt::format("{}{}{} not needed", DescribeCounts(needed), Total(needed) > 0 ? ", " : "",
                       response.unneeded());
  }

  // Replaces a selection by state or node with the ids that it matches now. Otherwise the request
  // would select different jobs when it is repeated after a lost connection.
  Status PinSelection(Client& client) {
    v1::ListJobsRequest list;
    list.set_brief(true);
    *list.mutable_selection() = request_.selection();
    if (list.selection().states().empty() && list.selection().node().empty()) return Ok();
    v1::Selection pinned;
    RETURN_IF_ERROR(client.ListJobs(list, [&](const v1::ListJobsResponse& page) {
      for (const v1::Job& job : page.jobs()) pinned.add_ids(job.short_id());
    }));
    if (!pinned.ids().empty()) *request_.mutable_selection() = std::move(pinned);
    return Ok();
  }

  v1::WaitRequest request_;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeWait() { return std::make_unique<Wait>(); }

}  // namespace berth::cli
