// The server's bounds on what one user can take up: memory, and a node's time after a stop. Each
// error names the bound, and says what to do.
#pragma once

#include <span>
#include <string>

#include "model/model.h"
#include "model/policy.h"

namespace berth {

// Whether memory may hold `more` for the owner. What an administrator asks for counts only against
// the server's whole bound on jobs, and as if there were no other owner. A policy that names no
// administrator is not a server's, and bounds nothing.
Status CheckHoldings(const Model& model, const Policy& policy, const std::string& owner,
                     Holdings::Amount more, bool by_administrator);

// A change to some of the members that wait together makes more jobs of them. That is refused only
// far beyond the owner's bound, so that whoever has just reached it can still cancel a member.
Status CheckMaySplit(const Model& model, const Policy& policy, std::span<const JobRange> ranges);

// Refuses a grace period above the ceiling or, if `shortens`, lowers it. A warning's lead may be
// any length, because it holds nobody up before a time limit, and agent.Stop bounds it otherwise.
Status LimitGrace(const Policy& policy, bool shortens, v1::JobSpec& spec);

}  // namespace berth
