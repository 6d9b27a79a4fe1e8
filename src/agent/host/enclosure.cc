#include "agent/host/enclosure.h"

#include "agent/host/cgroup_tree.h"

namespace berth {

Result<std::unique_ptr<Enclosures>> OpenCgroups(const std::string& name) {
  // Where both are mounted, a controller belongs to version 1 if that has it.
  return FindOwnCgroup("memory") ? OpenCgroupsV1(name) : OpenCgroupsV2(name);
}

}  // namespace berth
