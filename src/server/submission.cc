#include "server/submission.h"

namespace berth {
namespace {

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

}  // namespace

void Submit(Server& server, SubmitCommand command, Reply<std::vector<Admitted>> reply) {
  const Result<bool> has_keys = LookUpKeys(server.views(), command);
  if (!has_keys.ok()) return reply(has_keys.status());
  const auto spare = *has_keys ? std::make_shared<SubmitCommand>(command) : nullptr;
  const size_t bytes = command.jobs.ByteSizeLong();
  server.engine().Run<std::vector<Admitted>>(
      [command = std::move(command)](Core& core) mutable {
        return core.Submit(std::move(command));
      },
      [&server, spare, reply = std::move(reply)](Result<std::vector<Admitted>> admitted) {
        if (admitted.status().code() != Code::kAborted) return reply(std::move(admitted));
        Submit(server, std::move(*spare), reply);
      },
      bytes);
}

}  // namespace berth
