// What readers see of the core.
#pragma once

#include "model/scheduler_snapshot.h"
#include "model/state.h"

namespace berth {

// Everything that a reader needs, as of one commit. A view never changes, so any thread may read
// it, and making one takes constant time.
struct View {
  State state;
  Presence presence;
  SchedulerSnapshot scheduler;
};

}  // namespace berth
