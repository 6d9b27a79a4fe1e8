// The life cycle of a container. A container is a job with one run from the moment it is allocated,
// and it completes when that run ends, for whatever cause.
#pragma once

#include "api/yarn/resource_manager/context.h"

namespace berth::yarn {

// Accepts `grant` as a job and creates its container. `served` is the part of an ask that the
// container satisfies. If the attempt has no ApplicationMaster yet, the container becomes that and
// is launched; otherwise it is returned by the next Allocate. On failure the caller must release
// the grant.
Status MakeContainer(Context& context, Application& application, NodeManager& manager,
                     const Grant& grant, std::pair<Ask::Key, Ask> served);
// Restores a container from its record. Its application must already have been recovered.
void RecoverContainer(Context& context, stored::YarnContainer record);

// Cancels the container's job. If nobody holds the container's token, its run ends at once.
// Otherwise the next heartbeat tells the NodeManager to stop it, and the run ends when that is
// confirmed.
void StopContainer(Context& context, Container& container, int exit_status, std::string_view why);
// Ends the run of a container that is known not to be running. An earlier completion status is
// kept.
void EndContainer(Context& context, Container& container, int exit_status, std::string_view why);
// Records that the call to start an ApplicationMaster failed. If the NodeManager sends another
// heartbeat, the attempt fails and that counts. If the NodeManager becomes unresponsive, the
// container is treated as lost with its node, which does not count.
void OnAmLaunchFailed(Container& container, std::string_view why);
// Ends, as lost, the ApplicationMasters on `node` whose launch failed.
void OnNodeUnresponsive(Context& context, NodeId node);
// Stops the container after `delay`, unless it ends first, or starts while its application is still
// active. Replaces any earlier such timer.
void StopContainerAfter(Context& context, Container& container, Duration delay, std::string why);

// Whether a NodeManager has reported the container. Also true if its run has ended.
bool HasStarted(const Context& context, const Container& container);
// These apply a container's status from a heartbeat or a registration.
void OnContainerStarted(Context& context, Container& container);
void OnContainerCompleted(Context& context, Container& container,
                          const wire::ContainerStatus& status);

// Handles the cancellation, preemption or end of a container's job. When a run has ended, its
// Container is destroyed.
void OnJobEvent(Context& context, const stored::JobEvent& event);

}  // namespace berth::yarn
