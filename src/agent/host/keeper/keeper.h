// The keeper is the parent of every job on a host. It is a separate process, with no network
// connection, so that jobs outlive their agent. Its loop never waits for a file or an account that
// a job names: helpers and the job's own process do that. It exits when it has no runs and no
// agent.
#pragma once

#include "base/os/files.h"

namespace berth {

// The keeper's main function, for the agent whose folder is `folder`. It forks, and returns in both
// processes: in the parent once the socket accepts connections, and in the child, which is the
// keeper, when its work is done.
Status RunKeeper(const Path& folder);

}  // namespace berth
