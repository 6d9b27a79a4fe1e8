// Choosing the nodes for a job among those that preemption could free, and the victims there.
#pragma once

#include "scheduler/actions/plan.h"

namespace berth::scheduler {

// What a search finds out on the way, whether it succeeds or not.
struct SearchNotes {
  int64_t& visits;  // It adds the nodes that it has looked at.
  Time&
      safe_until;  // It lowers this to the end of the minimum run time of each run that it spared.
};

// Fills in the plan's assignments and victims if the job could then start. Without `with_victims`,
// it may only claim what terminating runs will free. It leaves the cluster as it was. The pool's
// fair shares must be up to date.
bool FindVictims(const PassContext& pass, const Candidate& job, bool with_victims, Plan& plan,
                 SearchNotes notes);

// Calls `visit(NodeState&, JobId)` for the victim, or for each member if it is a gang.
template <class Visit>
void ForEachRun(const Victim& victim, Visit visit) {
  if (victim.tenancy.gang == nullptr) return visit(*victim.node, victim.tenancy.id);
  for (const auto& [id, node] : victim.tenancy.gang->members) visit(*node, id);
}

}  // namespace berth::scheduler
