#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/core.h"
#include "net/rpc.h"
#include "server/disk_reserve.h"
#include "store/log.h"
#include "views/feed.h"

namespace berth {

// What becomes of a command while the disk is full.
enum class OnFullDisk : uint8_t { kRefuse, kUseReserve };

// For a cancel or a cordon.
inline OnFullDisk ReserveIfAdministrator(const Caller& caller) {
  return caller.Has(Right::kAdminister) ? OnFullDisk::kUseReserve : OnFullDisk::kRefuse;
}

// Runs the core on one thread and commits on another. While one commit is on its way to the disk,
// the core gathers the next. With nothing to gather, it writes a small one itself. After a commit
// come its effects, then its view, then its replies.
//
// On a full disk the core goes back to the last commit. Until there is room again no run starts, no
// node is lost, and commands are refused, except those that may use the DiskReserve. What agents
// say is stored in their part of it, and is kept in memory once that is used up. Thread-safe.
class Engine {
 public:
  struct Parts {
    Log& log;
    Feed& feed;
    Policy policy;
    std::vector<Resident::Maker> residents;
    // These are called by the thread that commits, and must not block.
    std::function<void(Effects, const State&)> dispatch;
    std::function<void(const Tokens&)> on_tokens;  // When they change, before any reply.
    std::function<void(const Status&)> on_fatal;   // A commit's outcome is unknown.
  };

  // `model` is the state of the feed's view.
  Engine(Parts parts, Model model);
  ~Engine() { Stop(); }

  // Replies, on any thread, once all that the result depends on is on disk. The reply must not
  // block. `bytes` is the size of a large command: too many bytes waiting are refused. A command
  // that may use the reserve is run again if its commit fails.
  template <class T>
  void Run(std::function<Result<T>(Core&)> command, Reply<T> reply, size_t bytes = 0,
           OnFullDisk on_full_disk = OnFullDisk::kRefuse) {
    auto result = std::make_shared<Result<T>>();
    Post({.run = [result, command = std::move(command)](Core& core) { *result = command(core); },
          .reply =
              [result, reply = std::move(reply)](const Status& commit) {
                reply(commit.ok() ? std::move(*result) : Result<T>(commit));
              },
          .bytes = bytes,
          .may_use_reserve = on_full_disk == OnFullDisk::kUseReserve});
  }

  // For input that has no reply and cannot be refused. It is run again if its commit fails.
  void Tell(std::function<void(Core&)> input) { Post({.run = std::move(input)}); }

  // Blocks until all that came before is on disk.
  Status Sync();
  // Blocks until the core has been made anew with it, from the last commit.
  Status SetPolicy(Policy policy);

  // Why commands are refused now; OK if they are not.
  Status refusal() const;
  // Finishes the commit that is under way, and refuses all else.
  void Stop();

 private:
  struct Input {
    std::function<void(Core&)> run;
    std::function<void(const Status&)> reply;  // Null for Tell.
    size_t bytes = 0;
    bool may_use_reserve = false;
  };
  struct Commit {
    Step step;
    std::vector<Input> inputs;
    DiskReserve reserve;     // For the state after it.
    int64_t must_leave = 0;  // Of that reserve.
  };

  void MakeCore(Model model, Presence presence);
  void Post(Input input);
  void CoreLoop();
  void WriterLoop();
  Status Write(Commit& commit);

  // These need `lock`, and release it meanwhile.
  void Work(std::unique_lock<std::mutex>& lock);
  bool WriteSealed(std::unique_lock<std::mutex>& lock);
  void Outlast(std::unique_lock<std::mutex>& lock);
  // Commits the commands in the inbox, or else the inputs that have no reply. After a failure the
  // core must be made anew.
  bool CommitInReserve(std::unique_lock<std::mutex>& lock, bool commands);
  void RemakeCore(std::unique_lock<std::mutex>& lock);
  void RefuseWaiting(std::unique_lock<std::mutex>& lock);

  bool HasWork() const;
  bool HasCommands() const;

  Parts parts_;
  DiskReserve reserve_;  // As of the last row. While `writing_`, it belongs to whoever writes.

  // The core's thread owns these.
  std::optional<Core> core_;
  SteadyTime core_made_at_;
  std::vector<Input> open_;  // Run since the last step.
  bool unfinished_ = true;   // Advance may have more to do.
  bool unsealed_ = false;    // The core has run since the last step, so its view may differ.

  mutable std::mutex mutex_;
  std::condition_variable core_wanted_;
  std::condition_variable writer_wanted_;
  std::deque<Input> inbox_;
  size_t inbox_bytes_ = 0;
  std::optional<Commit> sealed_;
  bool writing_ = false;
  bool core_awaits_writer_ = false;
  std::vector<Input> failed_;
  Status refusal_;
  std::optional<Policy> next_policy_;
  bool stopping_ = false;

  std::thread core_thread_;
  std::thread writer_thread_;
};

}  // namespace berth
