// Looking at processes through /proc, and pausing them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <set>

namespace berth {

struct ProcessStatus {
  pid_t parent = 0;
  uint64_t start_ticks = 0;
  int64_t cpu_ticks = 0;  // With those of the children that it has waited for.
  int64_t resident_pages = 0;
  int64_t threads = 0;
  bool is_stopped = false;
};

// Nothing if it is not alive.
std::optional<ProcessStatus> ReadProcessStatus(pid_t pid);

// A shell that sees its child stop goes on to its next command, as after Ctrl-Z. So this stops only
// the processes whose parent has stopped already or is not among them, and must be repeated until
// it returns true. With `at_once`, it stops them all.
bool StopParentsFirst(const std::set<pid_t>& processes, bool at_once);
void ContinueChildrenFirst(const std::set<pid_t>& processes);

}  // namespace berth
