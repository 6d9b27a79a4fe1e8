// The threads that call vfork, which blocks its caller for as long as the child hangs.
//
// Handing each start to another thread would add a tenth to the cost of a short job. So the thread
// that runs the keeper's loop makes the starts itself, between two turns of the loop. If one blocks
// it for 50 ms, a new thread takes the loop over, as in the leader/followers pattern. Workers help
// with large batches.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "base/files.h"
#include "base/time.h"

namespace berth {

class StartThreads : public std::enable_shared_from_this<StartThreads> {
 public:
  // So many start processes at a time, while none of those hangs.
  static constexpr size_t kUsualThreads = 4;

  struct Task {
    std::function<void()> run;      // It may block for ever, so it must own all that it uses.
    std::function<void(int)> fail;  // Instead, with an errno, if there is no thread for it.
  };
  // One turn of the loop, which must not wait for events if `is_behind`. False after the last.
  using Turn = std::function<bool(bool is_behind)>;

  StartThreads();

  // Calls `turn` again and again, on one thread at a time. The calling thread only keeps watch, so
  // it returns even if tasks still hang.
  void Drive(const Turn& turn);
  // Only from a turn. The task runs after that turn or, if `at_once`, beside it.
  void Post(Task task, bool at_once);

 private:
  void Lead(const Turn& turn, uint64_t term);
  void Work();
  void WakeWatcherIn(Duration time) const;

  // These need `mutex_`.
  void ReplaceLeader(const Turn& turn);
  std::error_code AddWorker();
  void RunNext(std::unique_lock<std::mutex>& lock);

  Fd timer_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Task> waiting_;
  size_t workers_ = 0;
  size_t idle_ = 0;
  uint64_t term_ = 0;  // Of the thread that has the loop.
  std::optional<SteadyTime> leader_blocked_at_;
  bool is_over_ = false;
};

}  // namespace berth
