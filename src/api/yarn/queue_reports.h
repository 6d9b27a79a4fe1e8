// Presents the queues that are open to YARN as the queue tree of Hadoop's CapacityScheduler. Runs
// on the core's thread.
#pragma once

#include "api/yarn/resource_manager/context.h"

namespace berth::yarn {

// A queue that is open to YARN, or the root above them all, in the CapacityScheduler's terms.
// Capacities are fractions: 1 means 100%.
struct QueueStatus {
  std::string name;  // berth's name; empty for the root.
  double weight = 1;
  double capacity = 1;  // Its share of its parent, by weight.
  // Its share of the root: the product of `capacity` along the path.
  double absolute_capacity = 1;
  // What its limits allow and what it uses, as dominant shares of the NodeManagers' capacity.
  double max_capacity = 1;
  double used_capacity = 0;
  bool is_cordoned = false;
  // These four include the subqueues. The last two count applications.
  Resources used;
  int64_t containers = 0;
  int64_t running = 0;
  int64_t accepted = 0;
  std::vector<QueueStatus> children;
};

// Returns the root. A queue whose parent is not open to YARN is a child of the root.
QueueStatus BuildQueueTree(Context& context);

// Serves getQueueInfo. If the name does not resolve, the response has no queue.
wire::QueueResponse ReportQueue(Context& context, const wire::QueueRequest& request);

}  // namespace berth::yarn
