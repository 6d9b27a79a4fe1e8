#include "base/os/thread_pool.h"

#include <utility>

#include "base/os/system.h"

namespace berth {

ThreadPool::ThreadPool(const char* name, int threads) {
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this, name] {
      NameThisThread(name);
      Loop();
    });
  }
}

void ThreadPool::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
}

void ThreadPool::Post(std::function<void()> task, Duration delay) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.emplace(SteadyNow() + delay, std::move(task));
  }
  changed_.notify_one();
}

void ThreadPool::Loop() {
  std::unique_lock lock(mutex_);
  while (true) {
    if (!tasks_.empty() && tasks_.begin()->first <= SteadyNow()) {
      auto task = tasks_.extract(tasks_.begin());
      // This thread may have been the only one in a timed wait, so another must take that over.
      if (!tasks_.empty()) changed_.notify_one();
      lock.unlock();
      task.mapped()();
      task = {};
      lock.lock();
    } else if (stopping_) {
      return;
    } else if (tasks_.empty()) {
      changed_.wait(lock);
    } else {
      changed_.wait_until(lock, SteadyTime(tasks_.begin()->first));
    }
  }
}

}  // namespace berth
