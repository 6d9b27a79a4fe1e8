// Starting a job's process. Its directory and its program may be on a file system that hangs, so
// the caller never waits for it: it gets a Spawn, and looks at that later.
#pragma once

#include <sys/types.h>

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/host/accounts.h"
#include "agent/host/command_line.h"
#include "agent/host/start_threads.h"
#include "base/files.h"

namespace berth {

// Its descriptors must stay open until the process exists or the start has failed, and the
// entrances until the process has ended.
struct SpawnRequest {
  CommandLine line;
  Account account;
  std::vector<int> entrances;  // See Enclosure.
  // stdin, stdout and stderr. For stdin, -1 stands for this process's, and a terminal becomes the
  // controlling one.
  std::array<int, 3> streams = {-1, -1, -1};
  mode_t umask = 022;
  int64_t account_tasks = 0;  // The most for all that another account runs on the machine.
  bool killed_first = false;  // When the machine is short of memory.
};

struct StartFailure {
  std::string message;  // It reads on with " on NODE".
  v1::StartError error = v1::START_ERROR_UNSPECIFIED;
  std::optional<int> exit_code;  // What a shell would give.
};

// One process on its way to executing its program. Nothing here blocks.
class Spawn {
 public:
  virtual ~Spawn() = default;

  // 0 until the process exists. It is known before the process can exit, and the caller reaps it.
  virtual pid_t pid() const = 0;
  // Whether it has executed, failed or been killed.
  virtual bool IsDone() = 0;
  // Once it is done or has been reaped.
  virtual std::optional<StartFailure> Failure() = 0;
  // While it is not done. See v1.Run.waits_for.
  virtual std::string WaitsFor() = 0;
};

// For a process that has no signal handlers.
class Spawner {
 public:
  // Make it while the process has few files open.
  Spawner();

  // The process has a session of its own, with no signal blocked. Paths are opened as the account.
  // With `wants_pid`, the process exists or has failed when this returns.
  std::shared_ptr<Spawn> Start(SpawnRequest request, bool wants_pid);
  // Runs the caller's loop, whose turns alone may call Start. See StartThreads.
  void Drive(const StartThreads::Turn& turn) { threads_->Drive(turn); }

 private:
  class Trays;

  std::shared_ptr<Trays> trays_;
  std::shared_ptr<StartThreads> threads_;
};

}  // namespace berth
