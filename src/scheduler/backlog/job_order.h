// The order of the waiting jobs of one account.
#pragma once

#include <absl/container/btree_map.h>

#include <tuple>

#include "base/ids.h"
#include "base/time.h"

namespace berth::scheduler {

struct Lane;
struct PoolShape;

// The least key goes first: the highest urgency, then the highest priority, then the shortest
// `length`, then the oldest job.
struct JobOrderKey {
  static JobOrderKey First() { return {INT32_MAX, INT32_MAX}; }
  static JobOrderKey Last() { return {INT32_MIN, INT32_MIN, Duration::max(), {UINT64_MAX}}; }

  // Whether it goes first because of its urgency or priority, and not only because of its age.
  bool Outranks(const JobOrderKey& other) const {
    return std::tie(urgency, priority) > std::tie(other.urgency, other.priority);
  }
  bool operator<(const JobOrderKey& other) const {
    return std::tie(other.urgency, other.priority, length, id) <
           std::tie(urgency, priority, other.length, other.id);
  }

  int32_t urgency = 0;
  int32_t priority = 0;
  Duration length{};  // The time limit, in the order for backfill. Otherwise zero.
  JobId id;
};

// The first job of a lane, as one pool sees it.
struct LaneHead {
  Lane* lane = nullptr;
  PoolShape* pool_shape = nullptr;
};

using JobOrder = absl::btree_map<JobOrderKey, LaneHead>;

}  // namespace berth::scheduler
