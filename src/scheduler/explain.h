// Why a job waits. Worked out from a view when someone asks, so it costs the scheduler nothing.
#pragma once

#include <optional>
#include <string>

#include "model/state.h"

namespace berth {

// Why no known node, connected or not, could hold such a job even when empty. Nothing if one could,
// or if no node is known yet.
std::optional<std::string> ExplainNeverFits(const State& state, const Requirements& needs);

// Why a queued job with these requirements has no node in this view.
std::string ExplainWait(const View& view, const Requirements& needs);

}  // namespace berth
