// The calls of NodeManagers. A refusal is an action in the answer.
#pragma once

#include "api/yarn/context.h"

namespace berth::yarn {

inline constexpr const char* kVersionLabel = "hadoop-version";

// It is away until it registers anew.
void RecoverNode(Context& context, const Node& node);

wire::RegisterNodeResponse RegisterNode(Context& context, const wire::RegisterNodeRequest& request);
wire::HeartbeatResponse Heartbeat(Context& context, const wire::NodeStatus& status);

// Its containers are lost. `state` is how YARN shows it from now on.
void DismissNode(Context& context, NodeId node, wire::NodeState state);

}  // namespace berth::yarn
