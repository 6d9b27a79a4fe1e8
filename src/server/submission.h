#pragma once

#include "server/server.h"

namespace berth {

// Looks the command's keys and the targets of its dependencies up in history, then has the core
// decide. Replies on any thread.
void Submit(Server& server, SubmitCommand command, Reply<std::vector<Admitted>> reply);

}  // namespace berth
