// Choosing the nodes for a job among those that preemption could free, and the victims there.
#pragma once

#include "scheduler/actions/plan.h"

namespace berth::scheduler {

// The job or gang for which victims are sought.
struct Preemptor {
  ShareNode& account;
  const PoolShape& pool_shape;
  const Reservation* own = nullptr;  // See Candidate, for this and the next.
  bool is_head = false;
  bool with_victims = false;  // If false, it may only claim what terminating runs will free.
};

// Fills in the plan's assignments and victims if the preemptor could then start. It leaves the
// cluster as it was, and adds the number of nodes that it looked at to `visits`. The pool's fair
// shares must be up to date.
bool FindVictims(Cluster& cluster, const Preemptor& preemptor, Time now, Plan& plan,
                 int64_t& visits);

// Calls `visit(NodeState&, JobId)` for the victim, or for each member if it is a gang.
template <class Visit>
void ForEachRun(const Victim& victim, Visit visit) {
  if (victim.tenancy.gang == nullptr) return visit(*victim.node, victim.tenancy.id);
  for (const auto& [id, node] : victim.tenancy.gang->members) visit(*node, id);
}

}  // namespace berth::scheduler
