// The threads that run the core and commit what it produces.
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
#include "net/rpc/method.h"
#include "server/engine/disk_reserve.h"
#include "store/log.h"
#include "views/ingest/feed.h"

namespace berth {

// Whether a command is refused while the disk is full, or is stored in the DiskReserve.
enum class OnFullDisk : uint8_t { kRefuse, kUseReserve };

// The choice for a cancel or a cordon: only an administrator's may use the reserve.
inline OnFullDisk ReserveIfAdministrator(const Caller& caller) {
  return caller.Has(Right::kAdminister) ? OnFullDisk::kUseReserve : OnFullDisk::kRefuse;
}

// Runs the core on one thread and writes its batches to the log on another. While one batch is
// being synced, the core gathers the next. If it has nothing to gather, the core's thread writes a
// small batch itself. After each commit the engine sends the effects, then publishes the view, then
// replies to the commands.
//
// When the disk is full, the core is rolled back to the last commit. Until there is space again no
// run starts, no node is declared lost, and commands are refused unless they may use the
// DiskReserve. Agents' reports are stored in the agents' part of the reserve, and wait in memory
// once that is used up. Any other write error stops the engine.
//
// Thread-safe. The log and the feed must outlive the engine.
class Engine {
 public:
  struct Parts {
    Log& log;
    Feed& feed;
    Policy policy;
    std::vector<CorePlugin::Maker> plugins;
    // The thread that commits calls these three, so they must not block.
    std::function<void(Effects, const State&)> dispatch;
    // Called when tokens or users change, before any reply.
    std::function<void(const State&)> on_identities;
    std::function<void(const Status&)> on_fatal;  // A commit's outcome is unknown.
  };

  // Starts both threads. `model` must have the same state as the feed's current view.
  Engine(Parts parts, Model model);
  ~Engine() { Stop(); }

  // Runs `command` on the core's thread. Calls `reply`, on any thread, once everything that the
  // result depends on is on disk; `reply` must not block. `bytes` is the size of the request: a
  // large one is refused while too many bytes are waiting. A command that may use the reserve is
  // run again if its commit fails.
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

  // Runs `input` on the core's thread. For input that has no reply and cannot be refused, such as
  // an agent's report. It is run again if its commit fails.
  void Tell(std::function<void(Core&)> input) { Post({.run = std::move(input)}); }

  // Blocks until everything that was posted before the call is on disk.
  Status Sync();
  // Rebuilds the core from the last commit with a new policy, and blocks until that is done. After
  // an error the old policy stays in force.
  Status SetPolicy(Policy policy);

  // The error that commands get now, or OK if they are accepted.
  Status refusal() const;
  // Finishes the commit in progress, refuses all other commands, and joins the threads.
  void Stop();

 private:
  struct Input {
    std::function<void(Core&)> run;
    std::function<void(const Status&)> reply;  // Null for Tell.
    size_t bytes = 0;
    bool may_use_reserve = false;
  };
  // A batch that is ready to be written, with the inputs that produced it.
  struct Commit {
    CommitBatch batch;
    std::vector<Input> inputs;
    DiskReserve reserve;     // What the state after this commit needs.
    int64_t must_leave = 0;  // The commit fails unless this many bytes of it stay free.
  };

  void MakeCore(Model model, Presence presence);
  void Post(Input input);
  void CoreLoop();
  void WriterLoop();
  Status Write(Commit& commit);

  // The next six are called with `lock` held, and release it while they work.
  //
  // Runs the waiting inputs and one slice of scheduling.
  void Work(std::unique_lock<std::mutex>& lock);
  // Commits `sealed_`. On failure, sets `refusal_` and returns false.
  bool WriteSealed(std::unique_lock<std::mutex>& lock);
  // Runs the engine on a full disk, until there is space again or the engine stops.
  void RunOnFullDisk(std::unique_lock<std::mutex>& lock);
  // Runs and commits part of the inbox in the reserve: the commands if `commands` is true, and
  // otherwise the inputs from Tell. After a failure the core must be rebuilt.
  bool CommitInReserve(std::unique_lock<std::mutex>& lock, bool commands);
  // Replaces the core with one made from the last committed view.
  void RebuildCore(std::unique_lock<std::mutex>& lock);
  // Refuses the uncommitted commands. Inputs from Tell, and commands that may use the reserve, go
  // back to the inbox in their original order.
  void RefuseWaiting(std::unique_lock<std::mutex>& lock);

  bool HasWork() const;
  bool HasCommands() const;

  Parts parts_;
  // The reserve as of the last committed row. While `writing_` is set, only the thread that writes
  // may use it.
  DiskReserve reserve_;

  // Only the core's thread uses these.
  std::optional<Core> core_;
  SteadyTime core_made_at_;
  std::vector<Input> batch_inputs_;  // Inputs that have run since the last batch was taken.
  bool can_advance_ = true;          // Core::Advance may have more to do.
  bool unsealed_ = false;            // The core has run since the last batch was taken.

  // Guards the members from here to `stopping_`.
  mutable std::mutex mutex_;
  std::condition_variable core_wanted_;
  std::condition_variable writer_wanted_;
  std::deque<Input> inbox_;
  size_t inbox_bytes_ = 0;
  // The commit that waits for a thread to write it.
  std::optional<Commit> sealed_;
  // Set from when a commit is sealed until its write has ended.
  bool writing_ = false;
  bool core_awaits_writer_ = false;
  // The inputs of the commit that failed.
  std::vector<Input> failed_;
  Status refusal_;
  std::optional<Policy> next_policy_;
  bool stopping_ = false;

  std::thread core_thread_;
  std::thread writer_thread_;
};

}  // namespace berth
