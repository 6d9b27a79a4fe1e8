// Ends a call that lasts once its caller loses the permission that it was opened with.
#pragma once

#include <span>

#include "server/permissions.h"
#include "server/server.h"

namespace berth {

// The call lapses once `condition` fails. That gets the latest state, and the caller with the
// rights that they have then. It is called on any thread, also after the call and the server.
void Require(Server& server, const Caller& caller,
             std::function<Status(const State&, const Caller&)> condition);

// The caller must go on being allowed to watch these jobs, in whatever queue they are.
void RequireWatch(Server& server, const Caller& caller, std::vector<Job> jobs);
// The same for all that the selection shows them as of `state`.
Status RequireWatch(Server& server, const Caller& caller, const v1::Selection& selection,
                    const State& state);

// CheckVerb for each of the queues that exists.
Status CheckVerbs(const State& state, const Caller& caller, Verb verb,
                  std::span<const std::string> queues);

}  // namespace berth
