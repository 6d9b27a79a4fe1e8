#include "cli/submission.h"

#include "base/text.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "jobfile/capture.h"

namespace berth::cli {

Drafts DraftCommand(std::span<const std::string> words) {
  Drafts drafts;
  drafts.jobs.emplace_back().spec.add_main()->mutable_command()->Add(words.begin(), words.end());
  std::error_code ignored;
  if (!words.empty() && words[0].find('/') != std::string::npos &&
      std::filesystem::is_regular_file(words[0], ignored)) {
    const std::string text = ReadFile(words[0], 64 * kKiB).value_or("");
    if (text.starts_with("#!") && (text.find("\n#BERTH") != std::string::npos ||
                                   text.find("\n#SBATCH") != std::string::npos)) {
      drafts.warnings.push_back(
          fmt::format("the flags in {0} count only with 'berth submit {0}'", words[0]));
    }
  }
  return drafts;
}

Result<v1::SubmitRequest> PrepareRequest(Drafts& drafts, const Flags& flags) {
  Draft current;
  const Options options = JobOptions(current);
  for (size_t i = 0; i < drafts.jobs.size(); ++i) {
    std::swap(current, drafts.jobs[i]);
    RETURN_IF_ERROR(AsMisuse(flags.ApplyTo(options)));
    if (i > 0 && flags.Has("key"))
      current.spec.set_key(fmt::format("{}/{}", current.spec.key(), i));
    std::swap(current, drafts.jobs[i]);
  }
  ASSIGN_OR_RETURN(v1::SubmitRequest request, Capture(drafts));
  for (const std::string& warning : drafts.warnings) Note("warning: " + warning);
  return request;
}

Result<v1::SubmitResponse> SubmitDrafts(Client& client, const v1::SubmitRequest& request,
                                        const Drafts& drafts) {
  Result<v1::SubmitResponse> response = client.Submit(request);
  const Status& status = response.status();
  const std::string_view message = MessageOf(status);
  if (status.code() == Code::kUnavailable && message.starts_with("lost")) {
    return Error(status.code(),
                 "{}; the jobs may have been accepted, and --key makes a repeat safe", message);
  }
  const auto [job, problem] = SplitOnce(message, ']');
  const auto index = job.starts_with("jobs[") ? ParseInteger<size_t>(job.substr(5)) : std::nullopt;
  if (!index || *index >= drafts.jobs.size() || !problem || !problem->starts_with(": "))
    return response;
  const Draft& draft = drafts.jobs[*index];
  const bool about_queue = status.code() == Code::kNotFound && !draft.queue_where.empty();
  const std::string& where = about_queue ? draft.queue_where : draft.where;
  return Error(status.code(), "{}{}", where, problem->substr(where.empty() ? 2 : 0));
}

}  // namespace berth::cli
