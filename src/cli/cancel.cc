#include <unistd.h>

#include <cstdio>

#include "base/text.h"
#include "cli/command.h"
#include "cli/selection.h"
#include "cli/terminal.h"

namespace berth::cli {
namespace {

class Cancel final : public ClientCommand {
 public:
  Manual manual() const override {
    return {
        .usage = "cancel ID... [flags]\ncancel FILTER... [flags]",
        .about =
            "Cancels jobs. A running job gets SIGTERM, and SIGKILL after its grace period. On a\n"
            "terminal, a selection without ids is confirmed first.",
        .examples = "berth cancel 4812\nberth cancel --set sweep --state queued --yes"};
  }

  Options options() override {
    return Join({SelectionOptions(*request_.mutable_selection()),
                 {{"reason", "TEXT", "Stored with the jobs.", Store(*request_.mutable_reason())},
                  {"yes", "", "Does not ask.", Store(yes_), "-y"},
                  {"quiet", "", "Prints nothing.", Store(quiet_), "-q"},
                  JsonOption()},
                 ServerOptions(/*with_state_folder=*/false)});
  }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(SelectIds(flags, *request_.mutable_selection()));
    if (request_.selection().ByteSizeLong() == 0)
      return Misuse("name the jobs, by id or with a filter such as --set");
    ASSIGN_OR_RETURN(Client client, Connect());
    if (flags.operands.empty() && !yes_ && isatty(STDIN_FILENO) == 1)
      RETURN_IF_ERROR(Confirm(client));
    ASSIGN_OR_RETURN(const auto response, client.Cancel(request_));
    if (!PrintedAsJson(response) && !quiet_) {
      Note(response.cancelled() > 0 ? "cancelled " + Plural(response.cancelled(), "job")
                                    : "no selected job is queued or active");
    }
    return 0;
  }

 private:
  Status Confirm(Client& client) const {
    v1::CancelRequest count = request_;
    count.set_dry_run(true);
    ASSIGN_OR_RETURN(const auto response, client.Cancel(count));
    if (response.cancelled() == 0) return Ok();
    std::fputs(fmt::format("Cancel {}? [y/N] ", Plural(response.cancelled(), "job")).c_str(),
               stderr);
    std::string answer;
    for (int c = 0; (c = std::getchar()) != EOF && c != '\n';) answer += static_cast<char>(c);
    answer = Lower(Trim(answer));
    return answer == "y" || answer == "yes" ? Ok()
                                            : Error(Code::kCancelled, "nothing was cancelled");
  }

  v1::CancelRequest request_;
  bool yes_ = false;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeCancel() { return std::make_unique<Cancel>(); }

}  // namespace berth::cli
