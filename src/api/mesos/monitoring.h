// The master's JSON endpoints for monitoring. As in Mesos, they say "slave" where the v1 API says
// "agent". They read only their inputs, so they may be rendered on any thread.
#pragma once

#include <string>

#include "api/mesos/master/master.h"
#include "model/view.h"

namespace berth::mesos {

struct PageInputs {
  const View& view;
  const Summary& summary;
  Address address;
  Time started;
  Time now;
};

// The body of /state.
std::string StatePage(const PageInputs& inputs);
// The body of /metrics/snapshot.
std::string SnapshotPage(const PageInputs& inputs);

}  // namespace berth::mesos
