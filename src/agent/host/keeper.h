// The keeper is the parent of every job on a host. It is a process of its own, with no network, so
// that jobs outlive their agent. Its loop never waits for anything that a job names: helpers and
// the job's own process do that. It exits when it has no job and no agent.
#pragma once

#include "base/files.h"

namespace berth {

// The whole of a keeper process, for the agent whose folder this is. It forks: the caller's process
// returns once the keeper takes connections, and the keeper's when its work is done.
Status RunKeeper(const Path& folder);

}  // namespace berth
