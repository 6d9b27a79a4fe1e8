// Implements `berth serve --detach`.
#pragma once

#include <optional>

#include "base/os/files.h"

namespace berth::cli {

// Runs a server in the background. The foreground process stays until the server has started, so
// that errors at startup reach the terminal and the exit code.
class Daemonizer {
 public:
  // Forks; call it before any thread starts. In the child, which becomes the server, it returns
  // nullopt. In the parent it blocks until the child calls Finish or exits, and returns the exit
  // code.
  Result<std::optional<int>> Fork();

  // Called by the server once it has started. Redirects its output to `log`, and lets the
  // foreground process exit with 0.
  Status Finish(const Path& log);

 private:
  Fd ready_;
};

}  // namespace berth::cli
