// What clients are told.
#pragma once

#include "api/yarn/context.h"

namespace berth::yarn {

// The owner of an unmanaged application also gets its master's token.
wire::ApplicationReport Report(Context& context, const Application& application,
                               const std::string& user);
// `number` is that of an attempt that it has had.
wire::AttemptReport Report(const Context& context, const Application& application, int32_t number);
wire::ContainerReport Report(const Container& container);
wire::NodeReport Report(const Context& context, const NodeManager& manager);

// The newest first.
std::vector<const Application*> Select(Context& context, const wire::ApplicationFilter& filter,
                                       const std::string& user);
Result<Application*> GetAttempting(Context& context, const wire::AttemptId& id);
std::vector<const Container*> ContainersOf(const Application& application, int32_t attempt);
// Without states, all of them.
wire::NodeReports ReportNodes(const Context& context, const wire::NodeFilter& filter);
wire::ClusterMetrics::Nodes CountNodes(const Context& context);

// Where a NodeManager shows a container's output.
std::string LogUrlOf(const wire::Container& container, const std::string& user);
// As the master gave it, with a scheme; empty if it gave none.
std::string OwnUrlOf(const stored::YarnApplication::Attempt& attempt);

// An open queue, or the root above them all. Its parts are from 0 to 1.
struct QueueSight {
  std::string name;  // berth's; empty for the root.
  double weight = 1;
  double part = 1;  // Of its parent, by weight.
  double absolute_part = 1;
  double most = 1;  // Of the NodeManagers, as is `used_part`.
  double used_part = 0;
  bool is_cordoned = false;
  // With those below it.
  Resources used;
  int64_t containers = 0;
  int64_t running = 0;
  int64_t accepted = 0;
  std::vector<QueueSight> children;
};
QueueSight SeeQueues(Context& context);

// Without a queue in it if there is none of that name.
wire::QueueResponse ReportQueue(Context& context, const wire::QueueRequest& request);

}  // namespace berth::yarn
