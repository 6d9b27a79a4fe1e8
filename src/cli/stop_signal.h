#pragma once

#include <csignal>
#include <mutex>
#include <optional>
#include <vector>

#include "base/files.h"
#include "base/time.h"

namespace berth::cli {

// Signals as things to wait for. Make it before any thread starts.
class StopSignal {
 public:
  struct Cause {
    int signal = 0;  // 0 if it was raised.
    Status status;
  };

  explicit StopSignal(const std::vector<int>& which = {SIGINT, SIGTERM});

  // Thread-safe. The first error stands.
  void Raise(const Status& status);
  // Nothing if the time ran out.
  std::optional<Cause> Await(Duration limit);
  Cause Await();

 private:
  Fd signals_;
  Fd raised_;
  std::mutex mutex_;
  Status status_;
};

}  // namespace berth::cli
