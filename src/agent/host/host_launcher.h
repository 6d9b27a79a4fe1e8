#pragma once

#include <memory>

#include "agent/launcher.h"
#include "agent/output_files.h"
#include "base/files.h"

namespace berth {

// See agent.KeeperSettings for those without a comment.
struct HostSettings {
  Path folder;  // The agent's, as an absolute path.
  v1::NodeSpec node;
  OutputLimits output;
  std::vector<uint32_t> gpu_indexes;
  Path temporary_folder = "/tmp";
  int64_t max_processes = 0;
  bool keeper_is_unit = false;  // Of systemd.
};

// Runs jobs on this machine, as one node, through the keeper of the agent's folder. It starts that
// keeper whenever there is none: as this program's command "keeper", or as a systemd unit.
std::unique_ptr<Launcher> MakeHostLauncher(HostSettings settings);

}  // namespace berth
