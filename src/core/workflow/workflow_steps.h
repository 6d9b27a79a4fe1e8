// Dependencies between the jobs of one request, which name each other as steps.
#pragma once

#include <vector>

#include "base/status.h"
#include "base/strings.h"
#include "berth/stored/events.pb.h"

namespace berth {

// The positions of a request's jobs, by their name.
using Steps = StringMap<std::vector<uint32_t>>;

// Returns the steps that dependencies name. It refuses an unknown step or position, and a cycle. An
// error about one job starts with "jobs[N]: ".
Result<Steps> FindSteps(const stored::Submitted& jobs);

}  // namespace berth
