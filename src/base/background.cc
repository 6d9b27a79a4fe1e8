#include "base/background.h"

#include "base/system.h"

namespace berth {

Background::Background(const char* name, std::function<Duration()> task)
    : thread_([this, name, task = std::move(task)] {
        NameThisThread(name);
        Loop(task);
      }) {}

Background::~Background() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Background::Wake() {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(woken_, true)) return;
  }
  changed_.notify_one();
}

void Background::Loop(const std::function<Duration()>& task) {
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
