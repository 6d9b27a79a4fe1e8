// The threads that run the keeper's loop and call vfork, which blocks its caller for as long as the
// child hangs.
//
// Handing each start to another thread would add a tenth to the cost of a short job. So the leader,
// the thread that runs the loop, makes the starts itself between two turns. If a start blocks it
// for 50 ms, a new thread takes the loop over, as in the leader/followers pattern. Worker threads
// help with large batches.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "base/os/files.h"
#include "base/time.h"

namespace berth {

class SpawnThreads : public std::enable_shared_from_this<SpawnThreads> {
 public:
  // The most threads that start processes at once, unless some of them hang.
  static constexpr size_t kUsualThreads = 4;

  struct Task {
    // May block for ever, so it must own everything that it uses.
    std::function<void()> run;
    // Called instead of `run`, with an errno, if no thread can be started.
    std::function<void(int)> fail;
  };
  // One iteration of the loop. If `is_behind`, tasks are waiting, and it must not block for events.
  // It returns false to end the loop.
  using Turn = std::function<bool(bool is_behind)>;

  SpawnThreads();

  // Calls `turn` until it returns false, on one thread at a time. The calling thread only watches
  // for a blocked leader, so this returns even if tasks still hang.
  void Drive(const Turn& turn);
  // Call it only from within a turn. The task runs after that turn at the latest. With `at_once`, a
  // worker starts it immediately.
  void Post(Task task, bool at_once);

 private:
  void Lead(const Turn& turn, uint64_t term);
  void Work();
  void WakeWatcherIn(Duration time) const;

  // The caller of these must hold `mutex_`.
  void ReplaceLeader(const Turn& turn);
  std::error_code AddWorker();
  void RunNext(std::unique_lock<std::mutex>& lock);

  Fd timer_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Task> waiting_;
  size_t workers_ = 0;
  size_t idle_ = 0;
  uint64_t term_ = 0;  // Identifies the current leader. It rises with each replacement.
  std::optional<SteadyTime> leader_blocked_at_;
  bool is_over_ = false;
};

}  // namespace berth
