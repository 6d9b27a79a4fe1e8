#pragma once

#include <sys/types.h>

#include <array>
#include <mutex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "agent/host/accounts.h"
#include "agent/host/command_line.h"
#include "base/files.h"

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

class Spawner {
 public:
  // So many threads can spawn at full speed.
  static constexpr size_t kMostThreads = 4;

  // Make it while the process has few files open.
  Spawner();

  // Starts a process in a session of its own, with no signal blocked. Paths are opened as the
  // account. Only for a process with no signal handlers, and with one thread unless the account is
  // its own.
  std::variant<pid_t, SpawnFailure> Spawn(const SpawnRequest& request);

 private:
  // A child copies its parent's descriptors and closes them as it executes, and the keeper has a
  // dozen for each run. So a child shares them at first, and then copies only the lowest, where a
  // tray holds its streams.
  struct Tray {
    std::array<Fd, 3> streams;
    std::mutex in_use;
  };

  Fd nothing_;  // What a tray holds between starts.
  std::array<Tray, kMostThreads> trays_;
  int above_trays_ = 0;  // 0 if they cannot be used.
};

}  // namespace berth
