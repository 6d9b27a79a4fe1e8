// Reservations and maintenance windows, with the running jobs that they will hit.
#pragma once

#include <span>
#include <string>

#include "berth/v1/reservations.pb.h"
#include "model/policy.h"
#include "model/state.h"
#include "views/viewer.h"

namespace berth {

// Describes the windows in the order given, with one pass over the jobs. They need not be in the
// state. Jobs that the viewer may not see are only counted.
v1::ListReservationsResponse DescribeReservations(const State& state, const Policy& policy,
                                                  std::span<const Window* const> windows,
                                                  const Viewer& viewer, Time now);

// Says which window will stop the running job or its gang, when, and what becomes of it. With
// `whole_array` it is about the member that is stopped first. Empty if no window will.
std::string DescribePlannedStop(const State& state, const Policy& policy, const Job& job,
                                bool whole_array);

}  // namespace berth
