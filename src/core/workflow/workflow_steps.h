// Dependencies between the jobs of one request, which name each other as steps.
#pragma once

#include "base/status.h"
#include "berth/stored/events.pb.h"

namespace berth {

// Replaces each dependency on a step by dependencies on the positions of the jobs with that name,
// and refuses a cycle. An error about one job starts with "jobs[N]: ".
Status LinkSteps(stored::Submitted& jobs);

}  // namespace berth
