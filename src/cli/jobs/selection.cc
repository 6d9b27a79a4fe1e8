#include "cli/jobs/selection.h"

#include "auth/rights.h"
#include "base/ids.h"
#include "base/os/system.h"
#include "base/strings.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "text/dates.h"

namespace berth::cli {
namespace {

Status AddStates(std::string_view text, v1::Selection& selection) {
  for (const std::string_view word : Split(text, ',')) {
    v1::JobState state{};
    const std::string name = Lower(word) == "running" ? "ACTIVE" : Upper(word);
    if (!v1::JobState_Parse("JOB_STATE_" + name, &state) || state == v1::JOB_STATE_UNSPECIFIED) {
      return Invalid(
          "{} is not one of queued, active, succeeded, failed, rejected, preempted and cancelled{}",
          Quoted(word), Exists(word) ? "; name a state folder with BERTH_STATE" : "");
    }
    selection.add_states(state);
  }
  return Ok();
}

// Refuses an empty value. It usually comes from an unset shell variable, and would select every
// job.
Option::Setter Filter(std::string& target) {
  return [store = Store(target)](std::string_view text) {
    return text.empty() ? Invalid("the value is empty") : store(text);
  };
}

}  // namespace

Options SelectionOptions(v1::Selection& selection) {
  return {
      {"queue", "QUEUE", "Only jobs of this queue.", Filter(*selection.mutable_queue())},
      {"set", "NAME", "Only jobs of this job set.", Filter(*selection.mutable_job_set())},
      {"name", "NAME", "Only jobs of this name.", Filter(*selection.mutable_name())},
      {"state", "STATE,...",
       "Only queued, active, succeeded, failed, rejected, preempted or cancelled jobs.",
       [&](std::string_view text) { return AddStates(text, selection); }},
      {"node", "NODE", "Only jobs whose latest run is on this node.",
       Filter(*selection.mutable_node())},
      {"since", "TIME",
       "Only jobs submitted since then: 2h, yesterday, 2026-03-01 or '2026-03-01 14:00'.",
       [&](std::string_view text) {
         ASSIGN_OR_RETURN(const Period since, ParsePastPeriod(text, WallNow()));
         selection.set_since_time_us(Micros(since.begin));
         return Ok();
       }},
      {"user", "USER", "This user's jobs, not yours.", Filter(*selection.mutable_user())},
      {"all-users", "", "Also others' jobs, as far as you are permitted.",
       [&](std::string_view text) {
         selection.set_all_users(text == "true");
         return Ok();
       }},
  };
}

void NoteHiddenJobs(Client& client, std::string_view user) {
  const Result<v1::Identity> caller = client.WhoAmI();
  if (!caller.ok() || caller->user() == user) return;
  for (const Right right : {Right::kAdminister, Right::kWatchAllEvents}) {
    if (std::ranges::count(caller->rights(), WordOf(right)) > 0) return;
  }
  PrintNote("others' jobs are left out, except in the queues in which you may watch");
}

void NoteHiddenJobs(Client& client, const v1::Selection& selection) {
  if (selection.all_users() || !selection.user().empty()) NoteHiddenJobs(client, selection.user());
}

Status SelectIds(const Flags& flags, v1::Selection& selection) {
  for (const std::string& id : flags.operands) {
    RETURN_IF_ERROR(AsUsageError(ParseJobId(id).status()));
    selection.add_ids(id);
  }
  return Ok();
}

}  // namespace berth::cli
