// The stdin of a job or of an exec session.
#pragma once

#include <optional>
#include <string>

#include "agent/host/io/pipes.h"

namespace berth {

// Buffers up to 1 MiB of input, and writes it to a process as fast as that reads. No method blocks.
class StdinPipe {
 public:
  // `fd` is the keeper's end of a pipe or a terminal.
  StdinPipe(Fd fd, int epoll);

  // Buffers as much of the request's input as fits, skipping what an earlier request delivered, and
  // applies its terminal size. Returns false if some did not fit.
  bool Take(const v1::TalkRequest& request);
  // Writes as much of the buffer as the process takes.
  void Pump();
  int64_t taken() const { return taken_; }

 private:
  std::optional<WatchedFd> fd_;  // Reset at the end of the input, which closes a pipe.
  bool is_terminal_;
  std::string pending_;
  int64_t taken_ = 0;
  bool has_ended_ = false;
};

}  // namespace berth
