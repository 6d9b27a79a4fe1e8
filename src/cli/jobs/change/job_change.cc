#include "cli/jobs/change/job_change.h"

#include <unistd.h>

#include <cstdio>

#include "base/strings.h"
#include "cli/jobs/selection.h"
#include "cli/output/terminal.h"

namespace berth::cli {

Options JobChangeCommand::options() {
  return Join({OwnOptions(),
               SelectionOptions(selection_),
               {{"yes", "", "Does not ask.", Store(yes_), "-y"},
                {"quiet", "", "Does not say what it did.", Store(quiet_), "-q"},
                JsonOption()},
               ServerOptions(/*with_state_folder=*/false)});
}

Result<int> JobChangeCommand::Run(const Flags& flags) {
  RETURN_IF_ERROR(Check(flags));
  RETURN_IF_ERROR(SelectIds(flags, selection_));
  if (selection_.ByteSizeLong() == 0)
    return UsageError("name the jobs, by id or with a filter such as --set");
  ASSIGN_OR_RETURN(Client client, Connect());
  if (flags.operands.empty() && !yes_ && isatty(STDIN_FILENO) == 1)
    RETURN_IF_ERROR(Confirm(client));
  ASSIGN_OR_RETURN(const int64_t count, Change(client, /*dry_run=*/false));
  if (!json() && !quiet_) {
    PrintNote(count > 0 ? fmt::format("{} {}", words_.done, Plural(count, "job"))
                        : fmt::format("no selected job is {}", words_.which));
  }
  return 0;
}

Status JobChangeCommand::Confirm(Client& client) {
  ASSIGN_OR_RETURN(const int64_t count, Change(client, /*dry_run=*/true));
  if (count == 0) return Ok();
  std::fputs(fmt::format("{} {}? [y/N] ", words_.question, Plural(count, "job")).c_str(), stderr);
  std::string answer;
  for (int c = 0; (c = std::getchar()) != EOF && c != '\n';) answer += static_cast<char>(c);
  answer = Lower(Trim(answer));
  return answer == "y" || answer == "yes" ? Ok()
                                          : Error(Code::kCancelled, "nothing was {}", words_.done);
}

}  // namespace berth::cli
