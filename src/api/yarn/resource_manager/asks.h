// Turns the resource requests of an ApplicationMaster (its asks) into demands on berth's scheduler,
// and the resulting grants into containers.
#pragma once

#include "api/yarn/resource_manager/context.h"

namespace berth::yarn {

using ResourceRequests = google::protobuf::RepeatedPtrField<wire::ResourceRequest>;

// Returns the spec of the job that stands for a container of this size.
v1::JobSpec SpecOf(const Application& application, const wire::Resource& size, bool is_master);

// Returns the size that a container gets when `asked` is requested: at least 1 MiB and 1 vcore.
// Fails if that exceeds the largest NodeManager, or the queue's maxima or limits.
Result<wire::Resource> NormalizeSize(Context& context, const std::string& queue,
                                     const wire::Resource& asked);
Status ValidateRequests(Context& context, const std::string& queue,
                        const ResourceRequests& requests);

// Applies requests that ValidateRequests has accepted. Each replaces the count for its host, its
// rack or "*". Call UpdateDemands afterwards.
void UpdateAsks(Application& application, const ResourceRequests& requests);

// Brings the application's demands up to date with its asks and with the current nodes. If the core
// refuses a demand, the application fails.
void UpdateDemands(Context& context, Application& application);
// Adds one container back to an ask. This is for a container that ended before its
// ApplicationMaster heard of it: the AM believes that its request is still open, and will not
// repeat it.
void RestoreAsk(Context& context, Application& application, const Ask::Key& key, const Ask& served);
// Removes the application's demands from the scheduler, and keeps its asks.
void RemoveDemands(Context& context, Application& application);

// Turns each grant for an ask into a container, and releases the grants that are no longer wanted.
// Ignores the grants of other front ends.
void AllocateContainers(Context& context, std::span<const GrantChange> changes);

}  // namespace berth::yarn
