// Submit and Cancel, which do what they can before they reach the core.
#include "api/native/calls.h"
#include "model/spec.h"
#include "views/job_scan.h"

namespace berth::native {
namespace {

// Other commands get their turn between two slices.
constexpr size_t kRangesPerSlice = 2000;

v1::SubmitResponse Describe(const std::vector<Admitted>& admitted) {
  v1::SubmitResponse response;
  for (const Admitted& job : admitted) {
    v1::Accepted& accepted = *response.add_jobs();
    if (job.first.number != 0) {
      accepted.set_id(Ulid(job.first, job.time));
      accepted.set_short_id(ShortId(job.first, /*is_array=*/false));
    }
    accepted.set_count(job.count);
    accepted.set_duplicate(job.duplicate);
  }
  return response;
}

// True if the command has a key.
Result<bool> LookUpKeys(const Views& views, SubmitCommand& command) {
  bool any = false;
  command.keys_checked_through = views.history_cursor();
  for (const stored::Submitted::Entry& entry : command.jobs.entries()) {
    if (entry.particulars().key().empty()) continue;
    any = true;
    const std::string key = command.KeyOf(entry);
    ASSIGN_OR_RETURN(const auto use, views.history().FindKey(key));
    if (use) command.known_keys[key] = *use;
  }
  return any;
}

void Admit(Server& server, SubmitCommand command, Reply<v1::SubmitResponse> reply) {
  const Result<bool> has_keys = LookUpKeys(server.views(), command);
  if (!has_keys.ok()) return reply(has_keys.status());
  const auto spare = *has_keys ? std::make_shared<SubmitCommand>(command) : nullptr;
  const size_t bytes = command.jobs.ByteSizeLong();
  server.engine().Run<std::vector<Admitted>>(
      [command = std::move(command)](Core& core) mutable {
        return core.Submit(std::move(command));
      },
      [&server, spare, reply = std::move(reply)](const Result<std::vector<Admitted>>& admitted) {
        if (admitted.ok()) return reply(Describe(*admitted));
        if (admitted.status().code() != Code::kAborted) return reply(admitted.status());
        Admit(server, std::move(*spare), reply);
      },
      bytes);
}

Result<std::vector<JobRange>> FindVictims(Server& server, const Caller& caller,
                                          const v1::CancelRequest& request) {
  RETURN_IF_ERROR(Within("reason", ValidateText(request.reason())));
  v1::Selection selection = request.selection();
  selection.DiscardUnknownFields();
  if (selection.ByteSizeLong() == 0) return Invalid("selection: say which jobs to cancel");
  const auto view = server.feed().view();
  const History& history = server.views().history();
  ASSIGN_OR_RETURN(Selector selector,
                   Selector::Resolve(selection, caller.user, view->state, history));
  std::vector<JobRange> victims;
  RETURN_IF_ERROR(JobScan(view, history, std::move(selector), {}).ForEach([&](const Job& job) {
    if (!HasEnded(job.state)) victims.push_back(job.range());
  }));
  return victims;
}

struct Cancellation {
  std::vector<JobRange> victims;
  std::string author;
  std::string reason;
  Reply<v1::CancelResponse> reply;
};

// Each slice enters the core when the one before is on disk, so that nothing queues behind them
// all.
void CancelFrom(Engine& engine, const std::shared_ptr<const Cancellation>& all, size_t from,
                int64_t done) {
  if (from == all->victims.size()) {
    v1::CancelResponse response;
    response.set_cancelled(done);
    return all->reply(response);
  }
  const auto slice =
      std::span(all->victims).subspan(from, std::min(all->victims.size() - from, kRangesPerSlice));
  engine.Run<int64_t>(
      [all, slice](Core& core) { return core.Cancel(slice, all->author, all->reason); },
      [&engine, all, next = from + slice.size(), done](const Result<int64_t>& cancelled) {
        if (cancelled.ok()) return CancelFrom(engine, all, next, done + *cancelled);
        if (done == 0) return all->reply(cancelled.status());
        all->reply(
            Within(fmt::format("stopped after {}", Plural(done, "job")), cancelled.status()));
      });
}

}  // namespace

void Submit(Server& server, const Caller& caller, const v1::SubmitRequest& request,
            Reply<v1::SubmitResponse> reply) {
  Result<SubmitCommand> command = PrepareSubmit(request, caller.user);
  if (!command.ok()) return reply(command.status());
  Admit(server, *std::move(command), std::move(reply));
}

void Cancel(Server& server, const Caller& caller, const v1::CancelRequest& request,
            const Reply<v1::CancelResponse>& reply) {
  const auto victims = FindVictims(server, caller, request);
  if (!victims.ok()) return reply(victims.status());
  if (request.dry_run()) {
    v1::CancelResponse response;
    for (const JobRange& range : *victims)
      response.set_cancelled(response.cancelled() + range.count);
    return reply(response);
  }
  CancelFrom(server.engine(),
             std::make_shared<const Cancellation>(
                 Cancellation{*victims, caller.user, request.reason(), reply}),
             0, 0);
}

}  // namespace berth::native
