#include "base/os/periodic_task.h"

#include "base/os/system.h"

namespace berth {

PeriodicTask::PeriodicTask(const char* name, std::function<Duration()> task)
    : thread_([this, name, task = std::move(task)] {
        NameThisThread(name);
        Loop(task);
      }) {}

PeriodicTask::~PeriodicTask() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void PeriodicTask::Wake() {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(woken_, true)) return;
  }
  changed_.notify_one();
}

void PeriodicTask::Loop(const std::function<Duration()>& task) {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    woken_ = false;
    lock.unlock();
    const Duration delay = task();
    lock.lock();
    if (delay > Duration(0)) changed_.wait_for(lock, delay, [&] { return woken_ || stopping_; });
  }
}

}  // namespace berth
