// The order of the waiting jobs of one account.
#pragma once

#include <absl/container/btree_map.h>

#include <tuple>

#include "model/state.h"

namespace berth::scheduler {

struct Lane;
struct PoolShape;

// The time by which a job goes before all that are submitted later: `since`, put off in
// proportion to how long it is predicted to run and how much of the cluster it takes. Short jobs
// thus go first, but can pass a long one only for a while. `size` is that of the job or its gang.
//
// A job is not put off by a prediction from other users, so identical jobs keep their order.
Time DeadlineOf(const State& state, const Submission& submission, Time since,
                const Prediction& prediction, const Resources& size);

// The least key goes first: the highest urgency, then the highest priority, then the earliest
// deadline, then the oldest job.
struct JobOrderKey {
  static JobOrderKey First() { return {INT32_MAX, INT32_MAX, Time::min()}; }
  static JobOrderKey Last() { return {INT32_MIN, INT32_MIN, Time::max(), {UINT64_MAX}}; }

  // Whether it goes first because of its urgency or priority, and not only because of its age.
  bool Outranks(const JobOrderKey& other) const {
    return std::tie(urgency, priority) > std::tie(other.urgency, other.priority);
  }
  bool operator<(const JobOrderKey& other) const {
    return std::tie(other.urgency, other.priority, deadline, id) <
           std::tie(urgency, priority, other.deadline, other.id);
  }
  // The same job's key in the order by age.
  JobOrderKey ByAge() const { return {urgency, priority, Time(), id}; }

  int32_t urgency = 0;
  int32_t priority = 0;
  Time deadline;  // Zero in the order by age.
  JobId id;
};

// The first job of a lane, as one pool sees it.
struct LaneHead {
  Lane* lane = nullptr;
  PoolShape* pool_shape = nullptr;
  Time waits_since;
  bool preemptible = false;
};

using JobOrder = absl::btree_map<JobOrderKey, LaneHead>;

}  // namespace berth::scheduler
