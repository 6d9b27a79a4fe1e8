// The command that changes submitted jobs: their size, time limit, queue, cap, begin time or
// reservation.
#pragma once

#include <string>
#include <vector>

#include "core/nodes/agents.h"
#include "core/recorder.h"

namespace berth {

struct UpdateCommand {
  uint64_t number = 0;
  std::optional<uint32_t> index;  // Absent for the whole submission.
  v1::JobUpdate update;
  std::string author;
  // An administrator may extend a run and use any reservation, and is exempt from the limits on one
  // user.
  bool by_administrator = true;
  std::vector<std::string> groups;  // The author's.
};

struct UpdateOutcome {
  int64_t jobs = 0;     // How many were changed.
  std::string warning;  // See v1::Accepted.
};

// Applies the update to the queued jobs. Running jobs take only a longer time limit and a new cap.
// On an error it changes none.
Result<UpdateOutcome> UpdateJobs(Recorder& recorder, Agents& agents, const Policy& policy,
                                 const UpdateCommand& command);

}  // namespace berth
