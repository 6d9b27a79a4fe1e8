#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "base/time.h"

namespace berth {

// Threads that run tasks in the order in which they are due.
class Workers {
 public:
  Workers(const char* name, int threads);
  ~Workers() { Stop(); }

  // Runs the tasks that are due, also those that they post, and no others.
  void Stop();

  // Thread-safe.
  void Post(std::function<void()> task, Duration delay = {});

 private:
  void Loop();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<SteadyTime, std::function<void()>> tasks_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace berth
