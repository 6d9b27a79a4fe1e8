// Implements --detach, for `berth serve` and `berth agent`.
#pragma once

#include <optional>

#include "base/os/files.h"

namespace berth::cli {

// Runs a server or an agent in the background. The foreground process stays until it has started,
// so that errors at startup reach the terminal and the exit code.
class Daemonizer {
 public:
  // What Finish does about the working folder. Leaving it lets its file system be unmounted.
  enum class Folder { kLeave, kKeep };

  // Forks; call it before any thread starts. In the child, which does the work, it returns
  // nullopt. In the parent it blocks until the child calls Finish or exits, and returns the exit
  // code.
  Result<std::optional<int>> Fork();

  // Called by the child once it has started. Redirects its output to `log`, and lets the
  // foreground process exit with 0.
  Status Finish(const Path& log, Folder folder = Folder::kLeave);

 private:
  Fd ready_;
};

}  // namespace berth::cli
