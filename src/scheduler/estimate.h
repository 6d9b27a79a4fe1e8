#pragma once

#include <optional>
#include <span>

#include "scheduler/outlook.h"
#include "scheduler/shape.h"

namespace berth {

// The work that goes first, counted in members of the shape that is asked about.
struct WorkAhead {
  double members = 0;
  Duration mean_time_limit{};
};

// When a shape would start on these nodes, if every run lasted to its time limit and nothing else
// came. Nothing if a run without a limit is in its way. It visits every live job.
std::optional<Time> EstimateStart(const State& state, const Shape& shape,
                                  std::span<const NodeId> nodes, const WorkAhead& ahead, Time now);

}  // namespace berth
