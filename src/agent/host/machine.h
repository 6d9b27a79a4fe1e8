// Discovery of the resources that a host has, within the limits that the agent runs under.
#pragma once

#include "base/os/files.h"
#include "berth/v1/types.pb.h"

namespace berth {

// The CPUs and memory that this process may use, given its affinity and its cgroups. The ephemeral
// storage is the size of the file system that holds `folder`.
v1::Resources DiscoverMachine(const Path& folder);

// The most processes and threads that this process and its descendants can have together.
int64_t DiscoverTaskCapacity();

class MemoryGauge {
 public:
  MemoryGauge();

  // The bytes that can still be allocated before the OOM killer acts, either on the machine or in a
  // cgroup that contains this process.
  int64_t Headroom() const;

 private:
  std::vector<Path> version_1_;
  std::vector<Path> version_2_;
};

}  // namespace berth
