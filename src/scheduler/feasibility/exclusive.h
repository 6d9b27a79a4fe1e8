// Which nodes an exclusive job may take. How it comes to be alone there is told at kPlacesOfNode.
#pragma once

#include <memory>
#include <string_view>

#include "model/policy.h"
#include "scheduler/feasibility/shape.h"

namespace berth {

// The values of a reason with the code REASON_EXCLUSIVE.
inline constexpr std::string_view kExclusiveInUse = "in_use";
inline constexpr std::string_view kExclusiveTaken = "taken";
inline constexpr std::string_view kExclusiveGpus = "gpus";
// The value of a REASON_LARGER_THAN_QUOTA whose `needed` is that of whole nodes.
inline constexpr std::string_view kWholeNodes = "exclusive";

// Whether the shape is exclusive and asks for no GPU, and nodes without GPUs could ever hold it, in
// any pool. It then waits for those, rather than idle GPUs, unless it names a reservation. This may
// visit every node.
bool MustAvoidGpuNodes(const State& state, const Policy& policy, const Shape& shape);

// A copy of the requirements that matches only nodes without GPUs. See HasResourceKinds.
std::shared_ptr<const Requirements> AvoidingGpuNodes(const Requirements& needs);

}  // namespace berth
