// The command that changes submitted jobs: their size, time limit, queue, cap or begin time.
#pragma once

#include <string>

#include "core/nodes/agents.h"
#include "core/recorder.h"

namespace berth {

struct UpdateCommand {
  uint64_t number = 0;
  std::optional<uint32_t> index;  // Absent for the whole submission.
  v1::JobUpdate update;
  std::string author;
  // An administrator may extend a run, and is exempt from the limits on one user.
  bool by_administrator = true;
};

// Applies the update to the queued jobs. Running jobs take only a longer time limit and a new cap.
// Returns how many jobs it changed. On an error it changes none.
Result<int64_t> UpdateJobs(Recorder& recorder, Agents& agents, const Policy& policy,
                           const UpdateCommand& command);

}  // namespace berth
