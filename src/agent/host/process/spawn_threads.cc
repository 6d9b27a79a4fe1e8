#include "agent/host/process/spawn_threads.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/os/system.h"
#include "base/status.h"

namespace berth {
namespace {

constexpr Duration kBlockedLeaderTimeout = std::chrono::milliseconds(50);
// How long the leader makes starts before it takes another turn. Runs that end meanwhile reach the
// server in one commit, but their reports must not wait long.
constexpr Duration kMaxStartBatchTime = std::chrono::milliseconds(50);
constexpr Duration kSpareThreadLifetime = std::chrono::seconds(30);
constexpr size_t kStartsPerWorker = 4;

}  // namespace

SpawnThreads::SpawnThreads() : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) {
  BERTH_CHECK(timer_);
}

void SpawnThreads::WakeWatcherIn(Duration time) const {
  const itimerspec once{.it_value = {.tv_nsec = std::chrono::nanoseconds(time).count()}};
  timerfd_settime(timer_.get(), 0, &once, nullptr);
}

void SpawnThreads::Drive(const Turn& turn) {
  std::unique_lock lock(mutex_);
  while (!is_over_) {
    if (term_ == 0 ||
        (leader_blocked_at_ && SteadyNow() >= *leader_blocked_at_ + kBlockedLeaderTimeout))
      ReplaceLeader(turn);
    lock.unlock();
    uint64_t expiries = 0;
    std::ignore = read(timer_.get(), &expiries, sizeof expiries);
    lock.lock();
  }
}

void SpawnThreads::ReplaceLeader(const Turn& turn) {
  try {
    std::thread([self = shared_from_this(), &turn, term = term_ + 1] {
      self->Lead(turn, term);
    }).detach();
  } catch (const std::system_error&) {
    return WakeWatcherIn(kBlockedLeaderTimeout);
  }
  ++term_;
  leader_blocked_at_.reset();
  // The starts that are queued behind a hung one are often of the same array, and will hang too. So
  // double the workers.
  for (size_t left = workers_ + 1; left > 0 && waiting_.size() > idle_ && !AddWorker();) --left;
  posted_.notify_all();
}

void SpawnThreads::Lead(const Turn& turn, uint64_t term) {
  RequestShortTimeSlice();
  std::unique_lock lock(mutex_);
  while (true) {
    const bool is_behind = !waiting_.empty();
    lock.unlock();
    const bool goes_on = turn(is_behind);
    lock.lock();
    if (!goes_on) break;
    for (const SteadyTime end = SteadyNow() + kMaxStartBatchTime;
         !waiting_.empty() && SteadyNow() < end;) {
      leader_blocked_at_ = SteadyNow();
      WakeWatcherIn(kBlockedLeaderTimeout);
      RunNext(lock);
      if (term_ != term) return;
      leader_blocked_at_.reset();
    }
  }
  waiting_.clear();
  is_over_ = true;
  WakeWatcherIn(Duration(1));
}

void SpawnThreads::RunNext(std::unique_lock<std::mutex>& lock) {
  Task task = std::move(waiting_.front());
  waiting_.pop_front();
  lock.unlock();
  std::exchange(task, {}).run();
  lock.lock();
}

void SpawnThreads::Post(Task task, bool at_once) {
  static const size_t kUseful =
      std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kUsualThreads) - 1;
  std::unique_lock lock(mutex_);
  if (at_once) {
    if (const std::error_code error = idle_ == 0 ? AddWorker() : std::error_code())
      return task.fail(error.value());
    waiting_.push_front(std::move(task));
  } else {
    waiting_.push_back(std::move(task));
    if (waiting_.size() < kStartsPerWorker) return;
    if (workers_ < kUseful) AddWorker();
  }
  lock.unlock();
  posted_.notify_one();
}

std::error_code SpawnThreads::AddWorker() {
  try {
    std::thread([self = shared_from_this()] { self->Work(); }).detach();
  } catch (const std::system_error& error) {
    return error.code();
  }
  ++workers_;
  ++idle_;
  return {};
}

void SpawnThreads::Work() {
  NameThisThread("berth-start");
  RequestShortTimeSlice();
  std::unique_lock lock(mutex_);
  const auto has_work = [&] { return !waiting_.empty(); };
  while (true) {
    if (workers_ < kUsualThreads) posted_.wait(lock, has_work);
    if (!posted_.wait_for(lock, kSpareThreadLifetime, has_work)) break;
    --idle_;
    RunNext(lock);
    ++idle_;
  }
  --idle_;
  --workers_;
}

}  // namespace berth
