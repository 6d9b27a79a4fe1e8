// What the Mesos front end contributes to berth's native API.
#pragma once

#include "api/mesos/master/master.h"
#include "berth/v1/front_ends.pb.h"
#include "views/viewer.h"

namespace berth::mesos {

// Lists frameworks, the most recently subscribed first. A framework is included if `viewer` may see
// its owner's jobs in the queue of at least one of its roles.
v1::ListFrameworksResponse ListFrameworks(const Summary& summary, const State& state,
                                          const Viewer& viewer);

}  // namespace berth::mesos
