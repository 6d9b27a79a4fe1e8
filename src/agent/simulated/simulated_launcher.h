// A launcher with simulated nodes, for tests and benchmarks of large clusters.
#pragma once

#include <memory>

#include "agent/launcher.h"

namespace berth {

// Offers `count` copies of `node_template`, named NAME-1, NAME-2 and so on. They start no process
// and write no output. A run succeeds at once, unless its first main command is "sleep SECONDS",
// which takes that long, or "false", which fails. Runs do not outlive the launcher.
std::unique_ptr<Launcher> MakeSimulatedLauncher(const v1::NodeSpec& node_template, int64_t count);

}  // namespace berth
