#pragma once

#include "scheduler/actions/pass.h"
#include "scheduler/backlog/demands.h"
#include "scheduler/backlog/intake.h"
#include "scheduler/publisher.h"
#include "scheduler/scheduler.h"

namespace berth::scheduler {

// Holds the parts together. follow.cc takes in the model's changes, and propose.cc turns the plans
// of passes into decisions.
class IncrementalScheduler final : public Scheduler {
 public:
  IncrementalScheduler(const State& state, std::shared_ptr<const Policy> policy);

  void SetTime(Now now) override {
    now_ = now;
    publisher_.SetTime(now);
  }
  void SetReady(NodeId node, bool ready) override;
  Demands& demands() override { return demands_; }
  const Decision* Propose() override;
  void Confirm() override;
  void Pause() override;
  std::optional<SteadyTime> NextDeadline() const override;
  const SchedulerSnapshot& Publish() override { return publisher_.Publish(!demands_.empty()); }

  void OnQueue(const Queue& queue) override;
  void OnQueueDeleted(const std::string& name) override;
  void OnNode(const Node& node) override;
  void OnCordon(const v1::Cordon& cordon) override;
  void OnQueued(const Job& job) override { intake_.Add(job); }
  void OnDequeued(const Job& job) override { intake_.Remove(job); }
  void OnRunBegan(const Job& job) override;
  void OnRunTerminating(const Job& job) override;
  void OnRunAmended(const Job& job) override;
  void OnRunEnded(const Job& job) override;

 private:
  void SetAvailability(NodeState& node, bool ready);
  void Clear(const NodeState& node);
  void DropClaimsUnder(const QueueState& queue);

  bool StartClaim();
  // Starts the work of a claim, at least so urgent, in the pool's free room. It ends the pass.
  bool MoveClaim(Pool& pool, int32_t urgency);
  // On the plan's seats.
  void ProposeStartsFor(const Claim& claim);
  Pool* NextDuePool();
  void Decide();
  void FindMembers();
  void ProposeStarts();

  const State& state_;
  std::shared_ptr<const Policy> policy_;
  Now now_;
  Cluster cluster_;
  Backlog backlog_;
  Claims claims_;
  Demands demands_;
  JobIntake intake_;
  SnapshotPublisher publisher_;
  TokenBucket rate_;
  bool nodes_changed_ = false;

  std::optional<Pass> pass_;
  const Pool* last_pool_ = nullptr;  // Pools take turns within a round.
  // These are kept for their allocations.
  Plan plan_;
  std::vector<JobId> members_;
  Decision decision_;
};

}  // namespace berth::scheduler
