// Choosing the nodes of a backfill reservation.
#pragma once

#include <span>

#include "scheduler/nodes/cluster.h"

namespace berth::scheduler {

// Reserves the nodes on which the job can start soonest, going by the time limits of their runs.
// Where runs have no limits, it reserves the nodes that lack least. To stay quick in a large pool,
// it looks at the nodes that are reserved already, at `freed`, and at a sample of the emptiest
// nodes and of those whose runs end first.
//
// Returns false, and changes nothing, if the nodes that no other job has reserved are too few.
bool PlanReservation(Cluster& cluster, Reservation& reservation, std::span<NodeState* const> freed,
                     Time now);

}  // namespace berth::scheduler
