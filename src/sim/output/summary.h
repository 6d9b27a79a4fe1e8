// The statistics of a finished simulation.
#pragma once

#include <vector>

#include "berth/v1/simulation.pb.h"
#include "sim/simulator.h"

namespace berth::sim {

v1::SimulationSummary Summarize(const Workload& workload, const Outcome& outcome);

// The time from submission to the last start. Returns nullopt unless the job is running or has
// succeeded.
std::optional<double> WaitSeconds(const JobOutcome& job);
v1::SimulationSummary::Fractions FractionsOf(const Resources& allocated, const Resources& capacity);

}  // namespace berth::sim
