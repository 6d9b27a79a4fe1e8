// The ResourceTracker protocol: the registration and heartbeats of NodeManagers. Each NodeManager
// is attached to the core as a node without an agent. These calls never fail; a refusal is the
// action SHUTDOWN or RESYNC in the response.
#pragma once

#include "api/yarn/resource_manager/context.h"

namespace berth::yarn {

// The node label that holds a NodeManager's Hadoop version.
inline constexpr const char* kVersionLabel = "hadoop-version";

// Restores a NodeManager from its node after a restart. It gets no containers until it registers.
void RecoverNode(Context& context, const Node& node);

wire::RegisterNodeResponse RegisterNode(Context& context, const wire::RegisterNodeRequest& request);
wire::HeartbeatResponse Heartbeat(Context& context, const wire::NodeStatus& status);

// Sends `command` with the next heartbeat response. Fails if the NodeManager is unresponsive.
Status SendSignal(Context& context, const Container& container, wire::Signal::Command command);

// Removes a NodeManager, and ends its containers as lost. Reports go on listing it, in `state`.
// Does nothing for a node that is not a NodeManager.
void DismissNode(Context& context, NodeId node, wire::NodeState state);

}  // namespace berth::yarn
