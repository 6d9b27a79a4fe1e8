#pragma once

#include <memory>

#include "agent/launcher.h"
#include "agent/output_files.h"
#include "base/files.h"

namespace berth {

// Runs jobs on this machine, as the one node `node`, through the keeper of `folder`, an absolute
// path. It starts that keeper whenever there is none: as this program's command "keeper", or as a
// systemd unit. See KeeperSettings for `gpu_indexes`.
std::unique_ptr<Launcher> MakeHostLauncher(const Path& folder, const v1::NodeSpec& node,
                                           OutputLimits limits, std::vector<uint32_t> gpu_indexes,
                                           bool keeper_is_unit);

}  // namespace berth
