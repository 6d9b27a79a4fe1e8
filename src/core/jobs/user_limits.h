// Limits on what one user can take up: the server's memory, and a node's time after a stop. Each
// error names the limit, and says what to do.
#pragma once

#include <span>
#include <string>

#include "model/model.h"
#include "model/policy.h"

namespace berth {

// Checks that the server may keep `more` in memory for the owner. A request by an administrator is
// checked only against Policy::max_jobs, and as if there were no other owner. A policy without an
// administrator does not belong to a real server, and limits nothing.
Status CheckFootprint(const Model& model, const Policy& policy, const std::string& owner,
                      JobFootprint::Amount more, bool by_administrator);

// A change to only some members of a record splits it into more records. This refuses that only
// once the owner has over twice the limit, so that a user who has just reached it can still cancel
// a member.
Status CheckMaySplit(const Model& model, const Policy& policy, std::span<const JobRange> ranges);

// Refuses a grace period above Policy::max_grace or, if `shortens`, lowers it. A warning's lead is
// not checked: before a time limit it delays nobody, and before a preemption agent.Stop caps it.
Status LimitGrace(const Policy& policy, bool shortens, v1::JobSpec& spec);

}  // namespace berth
