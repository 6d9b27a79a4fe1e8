// For tests: invariants, checked against the state in the simplest possible way. Each check returns
// a description of every violation that it finds.
#pragma once

#include <string>
#include <vector>

#include "model/model.h"
#include "model/view.h"

namespace berth {

using Faults = std::vector<std::string>;

// Call this before the event is applied. Checks that a lease fits its node, machine and limits,
// that only preemptible jobs are preempted, and that a held job is released only when it may be.
// `state` must still have every job, including the settled ones.
Faults CheckEvent(const State& state, const Policy& policy, const stored::Event& event);

// Call this after each batch. Checks that the totals are the sums over the jobs, and that each gang
// runs or waits as a whole.
Faults CheckView(const View& view);

// Call this when the core is idle. Checks that no waiting job could start, and that each has a
// reason.
Faults CheckAtRest(const View& view);

// Checks that each held job has something to wait for. `state` must still have every job.
Faults CheckHolds(const State& state, Time now);
// Checks the counters that the model updates with each event against a recount of its state.
Faults CheckCounts(const Model& model);

// The nodes, the live jobs and the reservations, for the message of a failed test.
std::string Dump(const View& view);

}  // namespace berth
