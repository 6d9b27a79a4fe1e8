#pragma once

#include "base/status.h"
#include "berth/stored/events.pb.h"

namespace berth {

// Turns the steps that the jobs of one request depend on into positions, and refuses a cycle. An
// error about one job starts with "jobs[N]: ".
Status LinkSteps(stored::Submitted& jobs);

}  // namespace berth
