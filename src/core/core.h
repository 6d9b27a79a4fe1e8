// The deterministic state machine: commands and the time go in, events and effects come out.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/agents.h"
#include "core/queues.h"
#include "core/recorder.h"
#include "core/submit.h"
#include "scheduler/scheduler.h"

namespace berth {

struct Now {
  Time wall;
  SteadyTime steady;
};

// All that the core has done since the last step. Nothing of it, and no command's result, may be
// shown to anyone until `row` is on disk, as row view->state.sequence (if it has events).
struct Step {
  stored::LogRow row;
  Effects effects;
  std::shared_ptr<const View> view;
};

// Not thread-safe. A command that fails changes nothing.
class Core {
 public:
  // From a recovered model, or from a view to go back to. Makes the default queue if it is missing.
  Core(Model model, Presence presence, LossPolicy policy, Now now);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;

  // Applies to the commands that follow.
  void SetTime(Now now);

  // See submit.h, queues.h and agents.h.
  Result<std::vector<Admitted>> Submit(SubmitCommand command) {
    return Admit(recorder_, std::move(command));
  }
  Result<v1::Queue> CreateQueue(v1::Queue queue, const std::string& author) {
    return AddQueue(recorder_, std::move(queue), author);
  }
  Result<v1::Queue> UpdateQueue(const v1::UpdateQueueRequest& change, const std::string& author) {
    return ChangeQueue(recorder_, change, author);
  }
  Status DeleteQueue(const std::string& name, const std::string& author) {
    return RemoveQueue(recorder_, name, author);
  }
  Agents& agents() { return agents_; }

  // Cancels the jobs in these ranges that have not ended, and returns how many those are.
  int64_t Cancel(std::span<const JobRange> ranges, const std::string& author,
                 const std::string& reason);

  // History has everything up to this row, which frees that much memory.
  void Retire(uint64_t sequence);

  // Gives up lost nodes and places jobs, `budget` times at most. True if there may be more to do.
  bool Advance(int budget);
  // When Advance has something to do even if no command comes.
  std::optional<SteadyTime> NextDeadline() const { return agents_.NextLoss(); }

  size_t OutputBytes() const { return recorder_.bytes(); }
  Step TakeStep();

 private:
  Recorder recorder_;
  Scheduler scheduler_;
  Agents agents_;
};

}  // namespace berth
