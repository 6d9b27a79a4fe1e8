// The files that `berth simulate --output` writes.
#pragma once

#include <map>
#include <string>

#include "sim/output/summary.h"

namespace berth::sim {

// Returns each file's content by its name: summary.json, jobs.csv, shares.csv and the SVG charts.
std::map<std::string, std::string> MakeOutputs(const Workload& workload, const Outcome& outcome,
                                               const v1::SimulationSummary& summary);

}  // namespace berth::sim
