#pragma once

#include <memory>

#include "agent/launcher.h"
#include "base/files.h"

namespace berth {

struct OutputLimits {
  int64_t bytes_per_run = 1 * kGiB;
  Duration age = std::chrono::hours(30 * 24);
};

// Runs jobs on this machine, as the one node `node`, through the keeper of `folder`, an absolute
// path. It starts that keeper, as this program's command "keeper", whenever there is none.
std::unique_ptr<Launcher> MakeHostLauncher(const Path& folder, const v1::NodeSpec& node,
                                           OutputLimits limits);

}  // namespace berth
