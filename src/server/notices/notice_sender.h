// Runs the operator's command for each notice in the outbox.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "base/os/files.h"
#include "base/os/periodic_task.h"
#include "base/os/thread_pool.h"
#include "core/notices/outbox.h"
#include "server/engine/engine.h"
#include "server/metrics.h"

namespace berth {

struct NoticeSettings {
  std::string command;  // For /bin/sh. Empty if no notices are sent.
  Duration timeout = std::chrono::seconds(30);
};

// Reads the outbox from committed views, on threads of its own. Each owner has one notice under way
// at a time, so an owner's notices keep their order, and owners take turns. A notice leaves the
// outbox once its command has ended, however it ended. So a crash repeats at most one notice of
// each owner. Thread-safe.
class NoticeSender {
 public:
  // `leads` says whether this server still leads. `feed` and `engine` must outlive the sender, and
  // the engine must have been stopped before the sender is destroyed.
  NoticeSender(NoticeSettings settings, const Feed& feed, Engine& engine,
               std::function<bool()> leads);
  ~NoticeSender() { Stop(); }

  // Gives the commands that run a moment to end, and kills the rest, whose notices stay in the
  // outbox. Call it before the engine stops, so that the notices that were sent can be removed.
  void Stop();

  void CollectMetrics(const View& view, MetricSet& metrics) const;

 private:
  Duration Dispatch();
  void LogDrops(const State& state);
  // Returns false if the notice is to stay in the outbox, because the server stops.
  bool Send(const v1::JobNotice& notice);
  Status RunCommand(const v1::JobNotice& notice) const;
  void Remove(const WaitingNotice& waiting);

  const NoticeSettings settings_;
  const Feed& feed_;
  Engine& engine_;
  const std::function<bool()> leads_;
  const Fd abandon_;  // A timer. The commands are killed when it runs out.
  std::atomic<bool> stopping_ = false;
  std::atomic<int64_t> sent_ = 0;
  std::atomic<int64_t> failed_ = 0;
  std::atomic<int64_t> expired_ = 0;

  // The state of LogDrops.
  int64_t logged_drops_;
  SteadyTime log_drops_at_;

  std::mutex mutex_;
  std::set<std::string> busy_owners_;
  // The keys of the notices that have been sent but could not be removed, as on a full disk.
  std::set<std::string> unremoved_;

  ThreadPool commands_;
  std::optional<PeriodicTask> dispatcher_;
};

}  // namespace berth
