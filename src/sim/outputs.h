#pragma once

#include <map>
#include <string>

#include "sim/summary.h"

namespace berth::sim {

// The files that describe a simulation, by name: summary.json, jobs.csv, shares.csv and SVG charts.
std::map<std::string, std::string> MakeOutputs(const Workload& workload, const Outcome& outcome,
                                               const v1::SimulationSummary& summary);

}  // namespace berth::sim
