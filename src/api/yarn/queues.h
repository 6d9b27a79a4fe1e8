// berth's queues as YARN sees them.
#pragma once

#include "api/yarn/context.h"

namespace berth::yarn {

bool IsOpen(const Settings& settings, std::string_view queue);

// berth's name for an open queue that is given as "ml/vision", "root.ml.vision", "ml.vision" or, if
// no other ends so, "vision".
Result<std::string> ResolveQueue(const Context& context, const std::string& name);
// "ml.vision".
std::string YarnNameOf(std::string_view queue);

// `room`, or the limits of the queue and of those above it where they are less. With
// `less_what_is_used`, what those limits still leave. An empty name is the root.
Resources WithinLimits(const State& state, std::string_view queue, Resources room,
                       bool less_what_is_used = false);

}  // namespace berth::yarn
