#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "base/time.h"

namespace berth {

// A thread that repeats a task. The task returns how long to rest, and Wake() ends the rest early.
// The first call is at once. Destruction waits for a call that is under way, so declare this
// member after those that the task uses.
class Background {
 public:
  static constexpr Duration kUntilWoken = std::chrono::hours(24);

  Background(const char* name, std::function<Duration()> task);
  ~Background();

  // Thread-safe. If the task is running, it runs once more.
  void Wake();

 private:
  void Loop(const std::function<Duration()>& task);

  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace berth
