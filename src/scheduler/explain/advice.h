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
// Whether the reader of an explanation may take the action. If not, the advice is left out, or says
// to ask an administrator.
using MayDo = std::function<bool(PrivilegedAction)>;

// For a reason of hold_reasons.h.
std::vector<std::string> AdviseOnHold(const Job& job, const v1::Reason& reason, const MayDo& may);

// For a job that the scheduler has tried.
std::vector<std::string> Advise(ExplainContext& context, const SchedulingUnit& unit,
                                const Diagnosis& diagnosis, const Competition& competition,
                                const MayDo& may);

}  // namespace berth
