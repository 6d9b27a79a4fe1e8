// The checks on jobs that are submitted to an operator's reservation. Who may do so is decided in
// model/window_rules.h.
#pragma once

#include <string_view>

#include "model/state.h"
#include "scheduler/feasibility/shape.h"

namespace berth {

// Replaces the spec's `reservation_id` with that of the reservation that it names, if any. An
// unknown name and a maintenance window are kInvalidArgument.
Status ResolveReservation(const State& state, v1::JobSpec& spec);

// kFailedPrecondition if the shape has a reservation whose nodes could never hold it.
Status CheckFitsReservation(const State& state, const Shape& shape);

// When the begin time of a job that is submitted `now` lets it start. It is never before `now`.
Time EarliestBegin(const v1::JobSpec& spec, Time now);

// kFailedPrecondition if later windows keep the shape from starting in its reservation at every
// moment from `begin` on. The shape must have passed CheckFitsReservation.
Status CheckStartsInReservation(const State& state, const Shape& shape, Time begin);

// A constant warning if a resolved job cannot use its whole time limit within its reservation.
// Otherwise empty.
std::string_view WarningAboutReservation(const State& state, const v1::JobSpec& spec, Time now);

}  // namespace berth
