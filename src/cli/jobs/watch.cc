// `berth watch`.
#include "base/strings.h"
#include "base/time.h"
#include "cli/command.h"
#include "cli/jobs/selection.h"
#include "cli/output/job_text.h"
#include "text/proto_json/native.h"

namespace berth::cli {
namespace {

void PrintEvent(const v1::JobEvent& event) {
  std::string id = event.short_id();
  if (event.has_members())
    id = fmt::format("{}_[{}]", SplitOnce(id, '_').before, DescribeRange(event.members()));
  std::string word = EnumWord(event.type());
  std::string detail =
      event.type() == v1::EVENT_TYPE_SUBMITTED ? "to " + event.queue() : "on " + event.node();
  if (event.type() == v1::EVENT_TYPE_RUN_ENDED) {
    word = event.state() == v1::JOB_STATE_QUEUED ? "requeued" : EnumWord(event.state());
    if (event.state() == v1::JOB_STATE_CANCELLED || event.state() == v1::JOB_STATE_PREEMPTED)
      word = "stopped";
  }
  if (event.type() == v1::EVENT_TYPE_RELEASED || event.type() == v1::EVENT_TYPE_UPDATED)
    detail = "";
  if (event.update().has_queue()) detail = "to " + event.update().queue();
  if (event.has_priority()) detail = fmt::format("to {}", event.priority());
  if (!event.reason().empty()) detail = event.reason();
  Print(fmt::format("{}  {:<8}  {}  {}  {}\n", FormatTime(FromMicros(event.event_time_us())), id,
                    Cell(fmt::format("{:<9}", word), ColourOf(event.state())).Render(),
                    Printable(event.name()), Cell(detail, Colour::kFaint).Render()));
}

class Watch final : public ClientCommand {
 public:
  Manual manual() const override {
    return {
        .usage = "watch [ID...] [flags]",
        .about =
            "Prints the events of jobs, in order and with no gaps, even across a restart of the\n"
            "server. With ids or --set it starts from their first event, and otherwise from now. "
            "With\n"
            "ids it ends when those jobs have.",
        .examples =
            "berth watch\nberth watch --set sweep --until-idle\nberth watch --json --cursor 1843"};
  }

  Options options() override {
    return Join(
        {SelectionOptions(*request_.mutable_selection()),
         {{"until-idle", "", "Ends once no selected job is queued or running.", Store(until_idle_)},
          {"cursor", "CURSOR", "Resumes after the event that had this cursor in --json.",
           Store(*request_.mutable_cursor())},
          JsonOption("Prints JSON, one line for each event.")},
         ServerOptions(/*with_state_folder=*/false)});
  }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(SelectIds(flags, *request_.mutable_selection()));
    request_.set_until_idle(until_idle_ || !flags.operands.empty());
    ASSIGN_OR_RETURN(Client client, Connect());
    NoteHiddenJobs(client, request_.selection());
    RETURN_IF_ERROR(RetryWhileDisconnected(client, [&] {
      return client.Watch(v1::WatchRequest(request_), [&](const v1::WatchResponse& response) {
        for (const v1::JobEvent& event : response.events()) {
          if (!PrintedAsJson(event)) PrintEvent(event);
        }
        Flush();
        request_.set_cursor(response.cursor());
      });
    }));
    return 0;
  }

 private:
  v1::WatchRequest request_;
  bool until_idle_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeWatch() { return std::make_unique<Watch>(); }

}  // namespace berth::cli
