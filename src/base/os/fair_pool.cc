#include "base/os/fair_pool.h"

#include <algorithm>
#include <system_error>
#include <thread>
#include <utility>

#include "base/os/system.h"

namespace berth {
namespace {

// One for the next task and one to spare, so that tasks that come one at a time start no thread.
constexpr int kIdleThreadsKept = 2;
constexpr auto kIdleThreadLifetime = std::chrono::seconds(10);

}  // namespace

FairPool::FairPool(const char* name, Limits limits) : name_(name), limits_(limits) {
  StartThread();
}

void FairPool::Stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  work_wanted_.notify_all();
  thread_ended_.wait(lock, [this] { return threads_ == 0; });
}

void FairPool::Post(Flow flow, std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    const auto entry = flows_.try_emplace(std::move(flow)).first;
    if (entry->second.waiting.empty()) turns_.push_back(entry);
    entry->second.waiting.push_back(std::move(task));
    // Otherwise a thread finds the task when it has finished its own.
    if (!MayStart(*entry)) return;
  }
  work_wanted_.notify_one();
}

void FairPool::StartThread() {
  std::thread([this] {
    NameThisThread(name_);
    Loop();
  }).detach();
}

void FairPool::Loop() {
  std::unique_lock lock(mutex_);
  for (bool timed_out = false;;) {
    if (RunNext(lock)) {
      timed_out = false;
      continue;
    }
    const bool is_surplus = threads_ - busy_ > kIdleThreadsKept;
    if (stopping_ || (is_surplus && timed_out)) break;
    if (is_surplus) {
      timed_out = work_wanted_.wait_for(lock, kIdleThreadLifetime) == std::cv_status::timeout;
    } else {
      timed_out = false;
      work_wanted_.wait(lock);
    }
  }
  --threads_;
  thread_ended_.notify_all();
}

bool FairPool::MayStart(const Flows::value_type& flow) const {
  const auto held = held_.find(flow.first.user);
  return flow.second.running < limits_.threads_per_flow &&
         (held == held_.end() ? 0 : held->second) < limits_.threads - busy_;
}

bool FairPool::RunNext(std::unique_lock<std::mutex>& lock) {
  // The search is short, because it passes only over users who hold a thread.
  const auto may_start = [this](Flows::iterator flow) { return MayStart(*flow); };
  const auto turn = std::ranges::find_if(turns_, may_start);
  if (turn == turns_.end()) return false;
  const Flows::iterator entry = *turn;
  auto& [flow, state] = *entry;
  std::function<void()> task = std::move(state.waiting.front());
  state.waiting.pop_front();
  turns_.erase(turn);
  if (!state.waiting.empty()) turns_.push_back(entry);
  ++state.running;
  ++held_[flow.user];
  ++busy_;
  // The last idle thread starts another before it begins, so that one is there for the next task.
  const bool grows = busy_ == threads_ && threads_ < limits_.threads;
  if (grows) ++threads_;
  const bool more_may_start = std::ranges::any_of(turns_, may_start);
  lock.unlock();

  if (more_may_start) work_wanted_.notify_one();
  try {
    if (grows) StartThread();
  } catch (const std::system_error&) {
    // The system has no thread to give. Those that exist do the work.
    const std::lock_guard relock(mutex_);
    --threads_;
  }
  task();
  task = nullptr;

  lock.lock();
  --busy_;
  if (--held_[flow.user] == 0) held_.erase(flow.user);
  if (--state.running == 0 && state.waiting.empty()) flows_.erase(entry);
  return true;
}

}  // namespace berth
