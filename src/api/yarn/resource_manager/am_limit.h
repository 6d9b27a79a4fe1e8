// The AM limit, which caps the resources that ApplicationMasters (AMs) hold. Without it AMs could
// fill the cluster, and then all wait for ever for their containers.
//
// The AMs of a queue may hold `master_share` of what the queue can have of the NodeManagers. In
// each queue above it, and in the whole cluster, AMs may hold 50%, or `master_share` if that is
// more. With 100 vcores and the default of 25%, the AMs of "ml/vision" may hold 25 vcores, and
// those of all queues together 50. The first AM at a level is always within its limit, however
// large.
//
// As in Hadoop's CapacityScheduler, an application is *pending* until the limit has room for its
// AM, and is then *activated*. Only an activated application asks the scheduler for containers.
#pragma once

#include "api/yarn/resource_manager/context.h"

namespace berth::yarn {

// These start and stop tracking the application's current attempt. An attempt that still needs an
// AM container becomes pending, and any other is activated at once. Neither function activates
// other applications.
void AddToAmLimit(Context& context, Application& application);
void RemoveFromAmLimit(Context& context, Application& application);

// Activates as many pending applications as the limit allows, and asks for their AM containers.
void ActivateApplications(Context& context);

// Call this after nodes, queues or cordons have changed. When the cached cluster totals expire, it
// re-examines the applications that have no AM container yet. The asks of a running AM need no
// review, because each Allocate call updates them.
void ScheduleAmReview(Context& context);

// Says what an application in the state ACCEPTED is waiting for.
std::string PendingDiagnostics(Context& context, const Application& application);

}  // namespace berth::yarn
