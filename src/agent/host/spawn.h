#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "agent/host/accounts.h"
#include "agent/host/command_line.h"

namespace berth {

struct SpawnRequest {
  const CommandLine& line;
  const Account& account;
  std::vector<int> entrances;  // See Enclosure.
  int stdout_fd = -1;
  int stderr_fd = -1;
  mode_t umask = 022;
  bool killed_first = false;  // When the machine is short of memory.
};

struct SpawnFailure {
  std::string message;           // It reads on with " on NODE".
  std::optional<int> exit_code;  // What a shell would give.
};

// Starts a process in a session of its own, with this process's stdin and no signal blocked. Paths
// are opened as the account. Only for a process with one thread and no signal handlers.
std::variant<pid_t, SpawnFailure> Spawn(const SpawnRequest& request);

}  // namespace berth
