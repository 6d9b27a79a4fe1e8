// Submit, which does what it can before it reaches the core.
#include "api/native/calls.h"

namespace berth::native {
namespace {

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

}  // namespace

void Submit(Server& server, const Caller& caller, const v1::SubmitRequest& request,
            Reply<v1::SubmitResponse> reply) {
  Result<SubmitCommand> command = PrepareSubmit(request, caller.user);
  if (!command.ok()) return reply(command.status());
  Admit(server, *std::move(command), std::move(reply));
}

}  // namespace berth::native
