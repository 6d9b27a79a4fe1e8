// What the members of a gang get and suffer together, beyond their placement.

#pragma once

#include <span>
#include <vector>

#include "core/recorder.h"
#include "model/policy.h"
#include "scheduler/scheduler.h"

namespace berth {

// One for each start, or none unless they are those of a gang whose members work together. No other
// gang whose leader is on that node has the port.
std::vector<v1::Rendezvous> PlanRendezvous(const Model& model, std::span<const Placement> starts);

// Whether it could still start if all of it kept off these nodes.
bool CanAvoid(const State& state, const Policy& policy, const Gang& gang,
              std::span<const std::string> nodes);

// For a gang none of which runs any more: keeps all of it off the nodes that were to blame for its
// last runs, unless it could then never start.
void AvoidFaultyNodes(Recorder& recorder, const Policy& policy, const Gang& gang);

// The node of another running member whose agent is away; empty if there is none.
std::string FindAbsentPeer(const State& state, const Presence& presence, const Job& job);

}  // namespace berth
