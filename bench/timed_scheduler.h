#pragma once

#include <chrono>
#include <memory>

#include "scheduler/scheduler.h"

namespace berth {

// Wraps the real scheduler, and adds the time of the core's scheduling calls to `total`.
class TimedScheduler final : public Scheduler {
 public:
  using Clock = std::chrono::steady_clock;

  TimedScheduler(std::unique_ptr<Scheduler> real, Clock::duration& total)
      : real_(std::move(real)), total_(total) {}

  const Decision* Propose() override { return Timed()->Propose(); }
  void Confirm() override { Timed()->Confirm(); }
  void Pause() override { Timed()->Pause(); }
  const SchedulerSnapshot& Publish() override { return Timed()->Publish(); }
  void OnQueued(const Job& job) override { Timed()->OnQueued(job); }
  void OnDequeued(const Job& job) override { Timed()->OnDequeued(job); }
  void OnRunBegan(const Job& job) override { Timed()->OnRunBegan(job); }
  void OnRunTerminating(const Job& job) override { Timed()->OnRunTerminating(job); }
  void OnRunAmended(const Job& job) override { Timed()->OnRunAmended(job); }
  void OnRunEnded(const Job& job) override { Timed()->OnRunEnded(job); }

  void SetTime(Now now) override { real_->SetTime(now); }
  void SetReady(NodeId node, bool ready) override { real_->SetReady(node, ready); }
  scheduler::Demands& demands() override { return real_->demands(); }
  std::optional<SteadyTime> NextDeadline() const override { return real_->NextDeadline(); }
  void OnQueue(const Queue& queue) override { real_->OnQueue(queue); }
  void OnQueueDeleted(const std::string& name) override { real_->OnQueueDeleted(name); }
  void OnNode(const Node& node) override { real_->OnNode(node); }
  void OnCordon(const v1::Cordon& cordon) override { real_->OnCordon(cordon); }
  void OnWindow(const std::shared_ptr<const Window>& window, bool is_added) override {
    real_->OnWindow(window, is_added);
  }

 private:
  // A temporary that adds its lifetime to the total, so `Timed()->Call()` times one call.
  struct Stopwatch {
    ~Stopwatch() { owner.total_ += Clock::now() - start; }
    Scheduler* operator->() const { return owner.real_.get(); }

    TimedScheduler& owner;
    Clock::time_point start = Clock::now();
  };
  Stopwatch Timed() { return {*this}; }

  std::unique_ptr<Scheduler> real_;
  Clock::duration& total_;
};

}  // namespace berth
