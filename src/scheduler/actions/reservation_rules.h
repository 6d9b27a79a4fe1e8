// When it is worth keeping resources idle for a waiting job. docs/scheduling.md gives the same
// rules with an example.
#pragma once

#include "scheduler/actions/reservation_planner.h"

namespace berth::scheduler {

// The soonest plan that is worth a reservation, if there is one. A plan is worth it if the job is
// overdue, or if time limits guarantee the start. Otherwise the job must have waited long compared
// with how much the reservation will idle, so that idling is a small and bounded part of the pool's
// time. See PlanReservation for the arguments.
std::optional<ReservationPlan> FindWorthwhilePlan(const PassContext& pass, const Candidate& job,
                                                  std::span<NodeState* const> hints,
                                                  MayDisplace may_displace, int64_t& visits);

// See ReservationInfo::margin. It rises when the start is only guessed, and with each patience that
// the job has waited since one like it started, so that wrong predictions cannot put it off for
// ever.
int32_t MarginFor(const PassContext& pass, const Candidate& job, const ReservationPlan& plan);

}  // namespace berth::scheduler
