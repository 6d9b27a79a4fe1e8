// A keeper that is killed leaves the processes of its runs behind. They must not go on, because the
// server will start their jobs again.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "agent/host/helpers.h"
#include "agent/host/journal.h"

namespace berth {

// Kills all that is in `cgroups` or, if there are none, the processes of the journal's live runs.
void KillLeftovers(const Journal& journal, std::span<const std::string> cgroups);

// Starts a helper that does so as soon as this process dies, even if no agent is there to start a
// successor. It holds the keeper's `lock` until it has. Null if no helper can be started.
std::unique_ptr<Helper> GuardAgainstOrphans(Helpers& helpers, const Path& folder,
                                            std::span<const std::string> cgroups, const Fd& lock);

}  // namespace berth
