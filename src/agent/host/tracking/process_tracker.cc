#include "agent/host/tracking/process_tracker.h"

#include "agent/host/tracking/cgroup_files.h"

namespace berth {

Result<std::unique_ptr<ProcessTrackerFactory>> OpenCgroups(const std::string& name) {
  // If both versions are mounted, a controller that is attached to v1 is not available in v2.
  return FindOwnCgroup("memory") ? OpenCgroupsV1(name) : OpenCgroupsV2(name);
}

}  // namespace berth
