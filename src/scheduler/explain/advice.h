// What a user could do to have a job start sooner.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scheduler/explain/competition.h"
#include "scheduler/explain/diagnosis.h"

namespace berth {

// Actions that advice can suggest, and that not every user is allowed to take.
enum class PrivilegedAction {
  kChangeJob,
  kReprioritizeJob,
  kLiftAnyHold,
  kChangeQueue,
  kUncordonQueue,
  kUncordonNode,
  kUncordonExecutor,
  kManageNodes,
};
// What is allowed; by default, everything. Advice to do anything else is left out, or says to ask
// an administrator.
struct MayDo {
  bool operator()(PrivilegedAction action) const { return !take_action || take_action(action); }
  bool UseReservation(const std::string& name) const {
    return !use_reservation || use_reservation(name);
  }

  // Whether the reader of the explanation may take the action.
  std::function<bool(PrivilegedAction)> take_action;
  // Whether the job's owner may submit it to the reservation of this name.
  std::function<bool(const std::string&)> use_reservation;
};

// For a reason of hold_reasons.h.
std::vector<std::string> AdviseOnHold(const Job& job, const v1::Reason& reason, const MayDo& may);

// For a job that the scheduler has tried.
std::vector<std::string> Advise(ExplainContext& context, const SchedulingUnit& unit,
                                const Diagnosis& diagnosis, const Competition& competition,
                                const MayDo& may);

}  // namespace berth
