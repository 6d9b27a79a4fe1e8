// Builds the reports on applications, attempts, containers and nodes that the IPC, REST and native
// APIs return. Runs on the core's thread, and the pointers returned are valid only during the
// current command.
#pragma once

#include "api/yarn/resource_manager/context.h"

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
std::vector<const Application*> SelectApplications(Context& context,
                                                   const wire::ApplicationFilter& filter,
                                                   const std::string& user);
// Returns the application if it has, or has had, the attempt `id`.
Result<Application*> GetApplicationOfAttempt(Context& context, const wire::AttemptId& id);
std::vector<const Container*> ContainersOf(const Application& application, int32_t attempt);
// A filter without states selects all nodes.
wire::NodeReports ReportNodes(const Context& context, const wire::NodeFilter& filter);
wire::ClusterMetrics::Nodes CountNodes(const Context& context);

// Returns the URL at which the NodeManager shows a container's logs, or "" if `container` is unset.
std::string LogUrlOf(const wire::Container& container, const std::string& user);
// Returns the tracking URL that the ApplicationMaster gave, with "http://" added if it has no
// scheme. Returns "" if it gave none.
std::string OriginalTrackingUrlOf(const stored::YarnApplication::Attempt& attempt);

}  // namespace berth::yarn
