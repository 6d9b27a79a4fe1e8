// For tests: what must always hold, worked out from the state alone and by the plainest means. Each
// returns what is wrong.
#pragma once

#include <string>
#include <vector>

#include "model/model.h"
#include "model/view.h"

namespace berth {

using Faults = std::vector<std::string>;

// Before it is applied: a lease fits its node, machine and limits, only the preemptible are
// preempted, and a held job goes only when it may. Here no job may have left memory.
Faults CheckEvent(const State& state, const Policy& policy, const stored::Event& event);

// After each step: totals are the sums over the jobs, and each gang runs or waits as a whole.
Faults CheckView(const View& view);

// When the core has nothing more to do: nothing waits that could start, and each job has its
// reason.
Faults CheckAtRest(const View& view);

// The same for held jobs, in a state that no job has left: each has something to wait for.
Faults CheckHolds(const State& state, Time now);
// What the model has counted event by event is what its state adds up to.
Faults CheckCounts(const Model& model);

// The nodes, the live jobs and the reservations, for the message of a failed test.
std::string Dump(const View& view);

}  // namespace berth
