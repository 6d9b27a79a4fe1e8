// The other jobs that a waiting job competes with.
#pragma once

#include "scheduler/explain/context.h"

namespace berth {

struct Competition {
  // It visits every live job.
  Competition(ExplainContext& context, const SchedulingUnit& unit);

  // The waiting jobs of the unit's account, and how many of them go before it.
  int64_t in_account = 0;
  int64_t ahead = 0;
  int32_t highest_priority_ahead = INT32_MIN;  // Among those that are equally urgent.

  // The jobs ahead that are not on a timeline yet, as reservations and claims are. Their size is
  // counted in members of the unit: a job twice as large counts as 2.
  double size_ahead = 0;
  double work_ahead = 0;  // The same, multiplied by their time limits in microseconds.
  bool all_ahead_have_limits = true;

  // Whether any job waits, in any pool, other than those of the unit's own account and shape.
  bool others_wait = false;
  // Whether a job may yet join the waiting ones, although nothing is submitted: it is held, or its
  // run is terminating, or is on a node that is away or is being drained.
  bool others_will_wait = false;
  bool has_preemptible_runs = false;  // Again, other than those of its own account and shape.
  // Whether a job that waits, or could be preempted and wait again, can take over the unit's
  // reservation: a more urgent one, or one of higher priority in the same account.
  bool is_outranked = false;
};

}  // namespace berth
