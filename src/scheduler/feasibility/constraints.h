// The rules that match a job with a node whatever the node's size and load: pools, labels, taints
// and what the node can launch.
#pragma once

#include "model/jobs/requirements.h"
#include "scheduler/feasibility/refusal.h"

namespace berth {

// The first rule that keeps the job off the node, or an empty refusal.
Refusal CheckConstraints(const NodeRequirements& needs, const v1::NodeSpec& node);

// Whether the node has GPUs if the job needs any, none if it avoids them, and some of each named
// resource.
bool HasResourceKinds(const NodeRequirements& needs, const Resources& capacity);

}  // namespace berth
