#include "agent/host/keeper/orphans.h"

#include <unistd.h>

#include "agent/host/tracking/cgroup_files.h"
#include "agent/host/tracking/process_tracker.h"

namespace berth {

void KillLeftovers(const Journal& journal, std::span<const std::string> cgroups) {
  for (const std::string& cgroup : cgroups) DestroyCgroup(cgroup);
  if (!cgroups.empty()) return;
  std::vector<agent::JournalEntry> live;
  for (const auto& [id, entry] : journal.runs()) {
    if (!entry.report().has_end()) live.push_back(entry);
  }
  KillOrphans(live);
}

std::unique_ptr<Helper> StartOrphanGuard(Helpers& helpers, const Path& folder,
                                         std::span<const std::string> cgroups, const Fd& lock) {
  const auto guard = [&](const HelperContext& keeper) {
    // The keeper never writes to this socket, so the read returns only when the keeper has died.
    char nothing = 0;
    if (read(keeper.socket, &nothing, 1) <= 0) KillLeftovers(Journal::Of(folder), cgroups);
  };
  auto helper = helpers.Start({.name = "berth-guard", .descriptors = {lock.get()}, .work = guard});
  return helper.ok() ? *std::move(helper) : nullptr;
}

}  // namespace berth
