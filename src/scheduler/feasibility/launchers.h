// What a node can launch: plain processes, containers, pods, or only the work of one front end.
#pragma once

#include "model/jobs/requirements.h"
#include "scheduler/feasibility/refusal.h"

namespace berth {

// Why the node cannot launch the job at all, or an empty refusal. It is part of CheckConstraints.
Refusal CheckLauncher(const NodeRequirements& needs, const v1::NodeSpec& node);

}  // namespace berth
