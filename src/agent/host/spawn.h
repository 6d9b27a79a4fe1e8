#pragma once

#include <sys/types.h>

#include <array>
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
  // stdin, stdout and stderr. For stdin, -1 stands for this process's, and a terminal becomes the
  // controlling one.
  std::array<int, 3> streams = {-1, -1, -1};
  mode_t umask = 022;
  bool killed_first = false;  // When the machine is short of memory.
};

struct SpawnFailure {
  std::string message;           // It reads on with " on NODE".
  std::optional<int> exit_code;  // What a shell would give.
};

// Starts a process in a session of its own, with no signal blocked. Paths
// are opened as the account. Only for a process with no signal handlers, and with one thread unless
// the account is its own.
std::variant<pid_t, SpawnFailure> Spawn(const SpawnRequest& request);

}  // namespace berth
