#pragma once

// What a caller may do with queues and jobs, for every front end. A verb is given by a queue's
// permissions, by those of a queue above it, or by the matching right. Owners need none.

#include "model/policy.h"
#include "model/queue_rules.h"
#include "model/state.h"
#include "server/rights.h"
#include "views/viewer.h"

namespace berth {

bool HasVerb(const State& state, const Caller& caller, Verb verb, std::string_view queue);
// Says how to get it.
Status CheckVerb(const State& state, const Caller& caller, Verb verb, std::string_view queue);

// A class that is more urgent than the default needs a right. Says how to get it.
Status CheckMayUseClass(const Policy& policy, const Caller& caller, const std::string& name);

// An administrator counts as the owner of everything.
inline bool ActsAs(const Caller& caller, const std::string& owner) {
  return caller.user == owner || caller.Has(Right::kAdminister);
}
// `deed` is what no verb allows, such as "see its environment".
Status CheckOwns(const Caller& caller, const Job& job, std::string_view deed);
// For its owner, and whoever has the verb.
Status CheckMay(const State& state, const Caller& caller, Verb verb, const Job& job);

// They see their own jobs, and those of the queues in which they may watch or have `verb`.
Viewer ViewerOf(const State& state, const Caller& caller, Verb verb = Verb::kWatch);

// So that whoever makes a queue can use it.
void MakeOwner(const Caller& caller, v1::Queue& queue);

}  // namespace berth
