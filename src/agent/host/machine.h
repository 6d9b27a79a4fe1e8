#pragma once

#include "base/files.h"
#include "berth/v1/types.pb.h"

namespace berth {

// The CPUs and memory that this process may use, within its affinity and its cgroups, and as
// ephemeral storage the size of the file system that holds `folder`.
v1::Resources DiscoverMachine(const Path& folder);

}  // namespace berth
