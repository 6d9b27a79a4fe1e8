#pragma once

#include <optional>
#include <string>

#include "agent/host/terminal.h"

namespace berth {

// Input on its way to a process, of which it holds a bounded amount. Nothing here blocks.
class Inlet {
 public:
  // `fd` is the keeper's end of a pipe or a terminal.
  Inlet(Fd fd, int epoll);

  // Takes what is new and fits, and the size of the terminal. True if nothing is left over.
  bool Take(const v1::TalkRequest& request);
  void Pump();
  int64_t taken() const { return taken_; }

 private:
  std::optional<WatchedFd> fd_;  // Gone once a pipe has been closed.
  bool is_terminal_;
  std::string pending_;
  int64_t taken_ = 0;
  bool has_ended_ = false;
};

}  // namespace berth
