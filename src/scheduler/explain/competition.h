// The other jobs that a waiting job competes with.
#pragma once

#include "scheduler/explain/context.h"

namespace berth {

struct Competition {
  // It visits every live job.
  Competition(ExplainContext& context, const SchedulingUnit& unit);

  // The waiting jobs in the unit's line (see WaitingLines), and how many of them go before it.
  int64_t in_account = 0;
  int64_t ahead = 0;
  int32_t highest_priority = 0;  // Among those that are equally urgent, itself included.

  // Whether any job waits, in any pool, other than those that are just like the unit: of its
  // account, shape, name and command. Only those are sure to keep their order.
  bool others_wait = false;
  // Whether a job may yet join the waiting ones, although nothing is submitted: it is held, or its
  // run is terminating, or is on a node that is away or is being drained.
  bool others_will_wait = false;
  bool has_preemptible_runs = false;  // Again, other than those of its own account and shape.
  // Whether a job that waits, or could be preempted and wait again, can take over the unit's
  // reservation: a more urgent one, an older one, or one of higher priority in the same account.
  bool is_outranked = false;
  // Whether another waiting job could backfill on a prediction, and might outlive it.
  bool others_may_overrun = false;
};

}  // namespace berth
