#pragma once

#include "base/files.h"
#include "berth/v1/types.pb.h"

namespace berth {

// The CPUs and memory that this process may use, within its affinity and its cgroups, and as
// ephemeral storage the size of the file system that holds `folder`.
v1::Resources DiscoverMachine(const Path& folder);

// How many processes and threads this process and those below it can have at most.
int64_t DiscoverTaskCapacity();

class MemoryGauge {
 public:
  MemoryGauge();

  // How much more can be used before the kernel kills for memory, on the machine or in a cgroup
  // that holds this process.
  int64_t Headroom() const;

 private:
  std::vector<Path> version_1_;
  std::vector<Path> version_2_;
};

}  // namespace berth
