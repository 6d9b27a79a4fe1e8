#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <thread>

#include "base/files.h"
#include "base/time.h"

namespace berth {

// Accepts connections for a library that has no limit on them, until it is destroyed.
class Doorway {
 public:
  // `take` gets each socket, on a thread of its own, and must close it in the end.
  Doorway(Fd listener, size_t most_connections, std::function<void(int listener, int socket)> take);
  ~Doorway();

 private:
  void Loop();
  bool HasRoom();

  Fd listener_;
  size_t most_connections_;
  std::function<void(int, int)> take_;
  std::map<int, ino_t> handed_on_;  // By descriptor. Some have been closed since.
  SteadyTime counted_at_;
  std::thread thread_;
};

}  // namespace berth
