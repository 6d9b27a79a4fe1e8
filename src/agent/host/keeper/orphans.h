// Kills the processes that a dead keeper has left behind. They must not go on running, because the
// server will start their jobs again.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "agent/host/keeper/journal.h"
#include "agent/host/process/helpers.h"

namespace berth {

// Kills every process in `cgroups`. If there are no cgroups, kills the processes of the journal's
// unfinished runs.
void KillLeftovers(const Journal& journal, std::span<const std::string> cgroups);

// Starts the guard: a helper that calls KillLeftovers as soon as this process dies, even if no
// agent is there to start a new keeper. The guard holds the keeper's `lock` until it is done.
// Returns null if no helper can be started.
std::unique_ptr<Helper> StartOrphanGuard(Helpers& helpers, const Path& folder,
                                         std::span<const std::string> cgroups, const Fd& lock);

}  // namespace berth
