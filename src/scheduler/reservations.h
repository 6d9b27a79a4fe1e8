// Choosing the nodes of a reservation.
#pragma once

#include <span>

#include "scheduler/backlog.h"

namespace berth::scheduler {

// Holds the nodes on which the work can start soonest, going by the time limits of their runs.
// Where limits do not tell, it holds the nodes that lack least. It looks at the nodes that it
// holds, at `grown`, and at the emptiest and soonest of the rest.
//
// False if nodes that no other reservation holds cannot hold the work; it is then as it was.
bool PlanReservation(Cluster& cluster, Reservation& reservation, std::span<Site* const> grown,
                     Time now);

}  // namespace berth::scheduler
