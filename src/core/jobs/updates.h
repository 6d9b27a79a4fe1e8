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
  bool by_administrator = true;  // Who may extend a run, and is spared a user's bounds.
};

// Changes the queued jobs, and gives the running ones more time if that is all that it changes; or
// changes nothing. Returns how many jobs it changed.
Result<int64_t> UpdateJobs(Recorder& recorder, Agents& agents, const Policy& policy,
                           const UpdateCommand& command);

}  // namespace berth
