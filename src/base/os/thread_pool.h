// A thread pool whose tasks can be delayed.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "base/time.h"

namespace berth {

// Starts tasks in the order in which they become due. The queue has no bound.
class ThreadPool {
 public:
  // `name` names the threads, and must outlive the pool.
  ThreadPool(const char* name, int threads);
  ~ThreadPool() { Stop(); }

  // Runs the tasks that are already due, including any that those post, and joins the threads.
  // Tasks that are due later never run.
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
