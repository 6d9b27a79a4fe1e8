// Maps between berth's queues and YARN's, and applies their limits to resources.
#pragma once

#include "api/yarn/resource_manager/context.h"

namespace berth::yarn {

// Whether --yarn-queue names `queue` or a queue above it.
bool IsOpenToYarn(const Settings& settings, std::string_view queue);

// Returns berth's name for the queue that a client names, which must be open to YARN. The queue
// "ml/vision" may be given as that, as "root.ml.vision", as "ml.vision" or, if no other queue ends
// so, as "vision". An empty name means the default queue.
Result<std::string> ResolveQueue(const Context& context, const std::string& name);
// Turns "ml/vision" into "ml.vision".
std::string YarnNameOf(std::string_view queue);

// Lowers the CPUs and memory of `available` to the limits of `queue` and of each queue above it.
// With `less_what_is_used`, lowers them to what those limits still leave, which can be negative. An
// empty name is the root, which has no limits.
Resources WithinLimits(const State& state, std::string_view queue, Resources available,
                       bool less_what_is_used = false);
// Lowers them to what the user limits of those queues allow one user.
Resources WithinUserLimits(const State& state, std::string_view queue, Resources available);

}  // namespace berth::yarn
