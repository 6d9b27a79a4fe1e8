// Builds the reports on applications, attempts, containers and nodes that the IPC, REST and native
// APIs return. Runs on the core's thread, and the pointers returned are valid only during the
// current command.
#pragma once

#include "api/yarn/context.h"

namespace berth::yarn {

// If `user` owns the application and its ApplicationMaster is unmanaged, the report includes the
// AMRMToken.
wire::ApplicationReport Report(Context& context, const Application& application,
                               const std::string& user);
// `number` counts from 1, and must be that of an existing attempt.
wire::AttemptReport Report(const Context& context, const Application& application, int32_t number);
wire::ContainerReport Report(const Container& container);
wire::NodeReport Report(const Context& context, const NodeManager& manager);

// Returns the applications that match `filter`, newest first. `user` is for the scope OWN.
std::vector<const Application*> Select(Context& context, const wire::ApplicationFilter& filter,
                                       const std::string& user);
// Returns the application if it has, or has had, the attempt `id`.
Result<Application*> GetAttempting(Context& context, const wire::AttemptId& id);
std::vector<const Container*> ContainersOf(const Application& application, int32_t attempt);
// A filter without states selects all nodes.
wire::NodeReports ReportNodes(const Context& context, const wire::NodeFilter& filter);
wire::ClusterMetrics::Nodes CountNodes(const Context& context);

// Returns the URL at which the NodeManager shows a container's logs, or "" if `container` is unset.
std::string LogUrlOf(const wire::Container& container, const std::string& user);
// Returns the tracking URL that the ApplicationMaster gave, with "http://" added if it has no
// scheme. Returns "" if it gave none.
std::string OwnUrlOf(const stored::YarnApplication::Attempt& attempt);

// A queue that is open to YARN, or the root above them all, in the CapacityScheduler's terms.
// Capacities are fractions: 1 means 100%.
struct QueueSight {
  std::string name;  // berth's name; empty for the root.
  double weight = 1;
  double part = 1;  // Its share of its parent, by weight.
  // Its share of the root: the product of `capacity` along the path.
  double absolute_part = 1;
  // What its limits allow and what it uses, as dominant shares of the NodeManagers' capacity.
  double most = 1;
  double used_part = 0;
  bool is_cordoned = false;
  // These four include the subqueues. The last two count applications.
  Resources used;
  int64_t containers = 0;
  int64_t running = 0;
  int64_t accepted = 0;
  std::vector<QueueSight> children;
};
QueueSight SeeQueues(Context& context);

// Serves getQueueInfo. If the name does not resolve, the response has no queue.
wire::QueueResponse ReportQueue(Context& context, const wire::QueueRequest& request);

}  // namespace berth::yarn
