#pragma once

#include "server/server.h"

namespace berth {

// Looks the command's keys and the targets of its dependencies up in history, then has the core
// decide. The caller must be allowed to submit to the queues and to watch the targets. Replies on
// any thread.
void Submit(Server& server, const Caller& caller, SubmitCommand command,
            Reply<std::vector<Admitted>> reply);

}  // namespace berth
