#pragma once

#include "berth/agent/agent.pb.h"
#include "model/state.h"

namespace berth {

// Fills in Launch.variables, for the job's live run: its row, its place in its gang, and what a
// script that was written for Slurm reads.
void AddJobVariables(const State& state, const Job& job, const v1::JobSpec& spec,
                     agent::Launch& launch);

}  // namespace berth
