// The policies by which other jobs have passed a waiting one. They are named only once that has
// happened, since most never affect most jobs.
#pragma once

#include <optional>
#include <vector>

#include "scheduler/explain/diagnosis.h"

namespace berth {

// A run that has lately begun where the unit could run, because it outranks the unit. May be null.
const Job* FindOutranking(ExplainContext& context, const SchedulingUnit& unit);

// REASON_OUTRANKED, REASON_FAIR_SHARE or REASON_PAST_USE, and REASON_NO_FORESEEABLE_START, as far
// as they hold. `unforeseeable` is StartEstimator::UnforeseeableRun.
std::vector<v1::Reason> PolicyReasons(ExplainContext& context, const SchedulingUnit& unit,
                                      std::optional<JobId> unforeseeable);

}  // namespace berth
