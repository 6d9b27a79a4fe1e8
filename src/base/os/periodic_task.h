// A task that repeats on a thread of its own.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "base/time.h"

namespace berth {

// Calls a task at once, and then again and again. Each call returns how long to sleep before the
// next one, and Wake() ends that sleep early.
//
// The destructor waits for a call that is in progress, so declare a PeriodicTask after the members
// that its task uses.
class PeriodicTask {
 public:
  // The sleep of a task that has nothing to do until Wake() is called.
  static constexpr Duration kUntilWoken = std::chrono::hours(24);

  // `name` names the thread, and must outlive this object.
  PeriodicTask(const char* name, std::function<Duration()> task);
  ~PeriodicTask();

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
