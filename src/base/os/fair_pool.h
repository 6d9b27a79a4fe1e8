// A thread pool that is shared fairly among users, and that grows and shrinks with its load.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>

namespace berth {

// Fair queueing for tasks that cannot be interrupted and whose length is not known. The tasks of
// one flow start in order, and flows take turns. Two rules keep threads free for newcomers:
//
// - A flow holds at most `threads_per_flow` threads, so a user's other flows get past it.
// - A user gets another thread only while holding fewer than are free. So one user can take half
//   of them, the next half of the rest, and so on.
//
// An idle pool has at most two threads. The queues have no bound.
class FairPool {
 public:
  struct Limits {
    int threads = 1;
    int threads_per_flow = 1;
  };

  // One user's tasks of one kind.
  struct Flow {
    auto operator<=>(const Flow&) const = default;

    std::string user;
    const void* kind = nullptr;  // Only compared.
    bool resumes = false;        // The tasks continue work that an earlier task began.
  };

  // `name` names the threads, and must outlive the pool.
  FairPool(const char* name, Limits limits);
  ~FairPool() { Stop(); }

  // Runs the tasks that have been posted, including any that those post, and waits for the threads
  // to finish. Tasks that are posted later never run.
  void Stop();

  // Thread-safe. It never starts a thread itself, so it is cheap enough for the path of a commit.
  void Post(Flow flow, std::function<void()> task);

 private:
  struct FlowState {
    std::deque<std::function<void()>> waiting;
    int running = 0;
  };
  using Flows = std::map<Flow, FlowState>;

  void StartThread();
  void Loop();
  // These need `mutex_`. RunNext releases it while the task runs, and returns false if no task may
  // start.
  bool MayStart(const Flows::value_type& flow) const;
  bool RunNext(std::unique_lock<std::mutex>& lock);

  const char* const name_;
  const Limits limits_;

  std::mutex mutex_;
  std::condition_variable work_wanted_;
  std::condition_variable thread_ended_;
  Flows flows_;                        // Those with a task that waits or runs.
  std::deque<Flows::iterator> turns_;  // Those with a task that waits, the next one first.
  std::map<std::string, int> held_;    // The busy threads by user, without zeros.
  int threads_ = 1;
  int busy_ = 0;
  bool stopping_ = false;
};

}  // namespace berth
