#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>

#include "cli/command.h"
#include "cli/job_text.h"
#include "cli/selection.h"

namespace berth::cli {
namespace {

constexpr int64_t kBarWidth = 24;
constexpr const char* kClearLine = "\r\x1b[K";

void DrawProgress(const v1::JobCounts& counts) {
  const int64_t total = Total(counts);
  const int64_t ended = total - counts.queued() - counts.active();
  const std::string bar(total > 0 ? kBarWidth * ended / total : 0, '#');
  std::string line =
      fmt::format("[{:.<{}}] {}/{}  {}", bar, kBarWidth, ended, total, DescribeCounts(counts));
  // A line that wraps could not be drawn over.
  if (winsize size{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    line.resize(std::min<size_t>(line.size(), size.ws_col - 1));
  }
  std::fputs((kClearLine + line).c_str(), stderr);
}

class Wait final : public ClientCommand {
 public:
  Manual manual() const override {
    return {.usage = "wait [ID...] [flags]",
            .about =
                "Waits until the selected jobs have ended. Exits with 0 only if there were some, "
                "and all\n"
                "of them succeeded. Jobs that have ended before count too.",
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
    RETURN_IF_ERROR(PinSelection(client));
    const bool draws = !quiet_ && isatty(STDERR_FILENO) == 1;
    v1::WaitResponse last;
    RETURN_IF_ERROR(Persist(client, [&] {
      Status status = client.Wait(request_, [&](const v1::WaitResponse& response) {
        last = response;
        if (draws) DrawProgress(last.counts());
      });
      if (draws) std::fputs(kClearLine, stderr);
      return status;
    }));
    const v1::JobCounts& counts = last.counts();
    if (!PrintedAsJson(last) && !quiet_)
      Note(Total(counts) == 0 ? "no jobs match" : DescribeCounts(counts));
    return Total(counts) > 0 && counts.succeeded() == Total(counts) ? 0 : kFailure;
  }

 private:
  // After a lost connection, states and nodes would select other jobs than at the start.
  Status PinSelection(Client& client) {
    v1::ListJobsRequest list;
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
