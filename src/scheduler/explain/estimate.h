// When a waiting job will start.
#pragma once

#include <optional>

#include "berth/v1/scheduling.pb.h"
#include "scheduler/explain/competition.h"
#include "scheduler/explain/diagnosis.h"

namespace berth {

struct StartEstimate {
  Time time;
  v1::EstimateBasis basis = v1::ESTIMATE_BASIS_APPROXIMATION;
};

// Assumes that every run lasts to its time limit, and that no further job is submitted. Returns
// nothing if a run or a job ahead has no limit, or if the unit waits for anything besides busy
// nodes. The estimate is never earlier than the nodes' timelines allow. It visits every live job.
std::optional<StartEstimate> EstimateStart(ExplainContext& context, const SchedulingUnit& unit,
                                           const Diagnosis& diagnosis,
                                           const Competition& competition, Time now);

}  // namespace berth
