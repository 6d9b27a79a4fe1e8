// Fires the schedules that are due.
#pragma once

#include "base/os/periodic_task.h"
#include "server/server.h"

namespace berth {

// Looks for due schedules in the latest view when it starts, and then at every full minute. It
// prepares their submissions on a thread of its own, with the rights that their owners have then.
// A firing that cannot be stored, as on a full disk, stays due. Thread-safe.
class ScheduleRunner {
 public:
  // `server` must outlive the runner.
  explicit ScheduleRunner(Server& server);

  // Call it when a new schedule is in the view, because it may have come due meanwhile.
  void Wake() { task_.Wake(); }

 private:
  Duration FireDue();
  void Fire(const State& state, const stored::Schedule& schedule, Time now);

  Server& server_;
  PeriodicTask task_;
};

}  // namespace berth
