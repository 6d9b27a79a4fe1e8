#pragma once

#include "api/mesos/master.h"
#include "berth/v1/front_ends.pb.h"
#include "views/viewer.h"

namespace berth::mesos {

// The frameworks as the native API shows them.
v1::ListFrameworksResponse ListFrameworks(const Summary& summary, const State& state,
                                          const Viewer& viewer);

}  // namespace berth::mesos
