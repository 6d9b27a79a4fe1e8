#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "agent/launcher.h"
#include "agent/link.h"
#include "base/workers.h"

namespace berth {

// Answers the server's requests for output, on threads of its own, and holds back those that wait
// for more. Thread-safe.
class OutputReads {
 public:
  // `is_over` tells whether a run will write no more. Both must outlive the call of Stop.
  OutputReads(Launcher& launcher, std::function<bool(RunId)> is_over)
      : launcher_(launcher), is_over_(std::move(is_over)) {}

  void Serve(agent::ReadOutput request, std::shared_ptr<Link> link);
  // For an answer that is ready.
  void Deliver(agent::OutputChunk chunk, std::shared_ptr<Link> link);
  // The run has written more, or is over.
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
  std::unique_ptr<Workers> workers_ = std::make_unique<Workers>("berth-output", 2);
};

}  // namespace berth
