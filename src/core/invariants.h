// For tests: what must always hold, worked out from the state alone and by the plainest means. Each
// returns what is wrong.
#pragma once

#include <string>
#include <vector>

#include "scheduler/outlook.h"

namespace berth {

using Faults = std::vector<std::string>;

// Before it is applied: a lease fits its node, machine and limits, and only the preemptible are
// preempted.
Faults CheckEvent(const State& state, const Policy& policy, const stored::Event& event);

// After each step: totals are the sums over the jobs, and each gang runs or waits as a whole.
Faults CheckView(const View& view);

// When the core has nothing more to do: nothing waits that could start, and each job has its
// reason.
Faults CheckAtRest(const View& view);

// The nodes, the live jobs and the reservations, for the message of a failed test.
std::string Dump(const View& view);

}  // namespace berth
