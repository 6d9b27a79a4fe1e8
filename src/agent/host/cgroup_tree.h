// What both versions of cgroups have in common.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace berth {

struct OwnCgroup {
  Path mount;
  Path folder;  // `mount`, or below it.
};

// This process's cgroup in the version 1 hierarchy of `controller`, or, if that is empty, in
// version 2. Nothing if it is not mounted.
std::optional<OwnCgroup> FindOwnCgroup(std::string_view controller);

// The number that starts a file, or the one after `key` at the start of a line.
std::optional<int64_t> NumberIn(std::string_view text, std::string_view key = "");
std::optional<int64_t> ReadNumber(const Path& file, std::string_view key = "");

// Those of the cgroups below it too.
std::vector<pid_t> ProcessesIn(const Path& cgroup);

// Does nothing to a cgroup without the controller "pids".
void LimitTasksIn(const Path& cgroup, int64_t tasks);

// Removes it and those below it. False if one still has processes.
bool RemoveCgroup(const Path& cgroup);
// The same after killing its processes, for which it waits some seconds at most.
void DestroyCgroup(const Path& cgroup);

}  // namespace berth
