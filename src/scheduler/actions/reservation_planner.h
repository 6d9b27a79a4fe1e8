// Foresees where and when a job will have room, as a reservation needs to know.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/functional/function_ref.h>

#include <optional>
#include <span>

#include "scheduler/actions/plan.h"

namespace berth::scheduler {

struct ReservationPlan {
  Foresight foresight;
  Time start = Time::min();
  Basis basis = Basis::kLimit;
  absl::btree_map<NodeId, Available> needs;  // What the job takes on each node.
};

// Whether a plan may take the nodes of another job's reservation.
using MayDisplace = absl::FunctionRef<bool(const Reservation&)>;

// The nodes on which the job is expected to have room soonest. Nothing if the ends of the runs in
// its way cannot be foreseen, or if other reservations leave too few nodes. It changes nothing, and
// adds the nodes and runs that it has looked at to `visits`.
//
// To stay quick in a large pool, it looks at the nodes of the job's own reservation, at `hints`,
// and at a sample of the emptiest nodes and of those whose runs end first.
std::optional<ReservationPlan> PlanReservation(const PassContext& pass, const Candidate& job,
                                               const Foresight& foresight,
                                               std::span<NodeState* const> hints,
                                               MayDisplace may_displace, int64_t& visits);

}  // namespace berth::scheduler
