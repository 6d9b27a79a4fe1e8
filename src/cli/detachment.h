#pragma once

#include <optional>

#include "base/files.h"

namespace berth::cli {

// Moves a server to the background, once it is known to have started.
class Detachment {
 public:
  // Returns an exit code in the foreground process, and nothing in the server.
  Result<std::optional<int>> Fork();

  // Lets go of the terminal, and lets the foreground process exit.
  Status Finish(const Path& log);

 private:
  Fd ready_;
};

}  // namespace berth::cli
