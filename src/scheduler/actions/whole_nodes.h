// How quotas bound the nodes that an exclusive job may take.
#pragma once

#include "scheduler/actions/plan.h"

namespace berth::scheduler {

// PlacementTerms::most for an exclusive job. With it, the job neither reserves a node nor preempts
// on one that its quotas would not let it take.
NodeAmounts LargestNodeWithinQuotas(const Candidate& job);

}  // namespace berth::scheduler
