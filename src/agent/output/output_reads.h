// The agent's handling of the server's requests for output.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "agent/launcher.h"
#include "agent/link.h"
#include "base/os/thread_pool.h"

namespace berth {

// Reads and delivers output on threads of its own. A request that waits for new output is parked
// until the run writes or ends, or for at most 10 s. Thread-safe.
class OutputReads {
 public:
  // `is_over` tells whether a run will write no more. It and `launcher` must stay valid until Stop
  // has returned.
  OutputReads(Launcher& launcher, std::function<bool(RunId)> is_over)
      : launcher_(launcher), is_over_(std::move(is_over)) {}

  void Serve(agent::ReadOutput request, std::shared_ptr<Link> link);
  // Sends an answer that needs no read, without blocking the caller.
  void Deliver(agent::OutputChunk chunk, std::shared_ptr<Link> link);
  // Retries the parked requests for a run that has written more, or has ended.
  void Resume(RunId run);
  // Waits for the reads that are under way, and ignores later calls.
  void Stop();

 private:
  struct Read {
    agent::ReadOutput request;
    std::shared_ptr<Link> link;
  };

  void Answer(Read read);
  void Post(std::function<void()> task, Duration delay = {});

  Launcher& launcher_;
  std::function<bool(RunId)> is_over_;
  std::mutex mutex_;
  std::multimap<RunId, Read> waiting_;
  std::unique_ptr<ThreadPool> workers_ = std::make_unique<ThreadPool>("berth-output", 2);
};

}  // namespace berth
