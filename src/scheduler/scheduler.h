#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/model.h"
#include "scheduler/demands.h"
#include "scheduler/intake.h"
#include "scheduler/pass.h"
#include "scheduler/publisher.h"

namespace berth {

struct Placement {
  JobId job;
  NodeId node = 0;
  Devices gpus = 0;
  bool sheltered = false;  // See stored::Leased.
};

// What the core is to do, all in one row. It is empty for work that only concerns grants.
struct Decision {
  struct Eviction {
    JobId job;  // With the rest of its gang.
    std::string reason;
  };

  std::vector<Placement> starts;
  std::vector<Eviction> evictions;
  // A member of an array that needs a record of its own, because room is being freed for it.
  std::optional<JobId> claimant;
  // The scheduler has worked long, and other commands should have their turn.
  bool yield = false;
};

// The policy. It follows the model and proposes; the core verifies and acts. It is incremental: it
// looks at a pool only after a change there, and then only at the shapes that may fit now.
class Scheduler final : public ModelObserver {
 public:
  // It observes the model, which must outlive it. No node is ready yet.
  Scheduler(Model& model, std::shared_ptr<const Policy> policy);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  void SetTime(Now now) { now_ = now; }
  void SetReady(NodeId node, bool ready);
  Demands& demands() { return demands_; }

  // The next thing to do, or null. The core carries it out and calls Confirm. Before anything else
  // changes, it calls Rest.
  const Decision* Propose();
  void Confirm();
  void Rest();
  // When there may be something to do although nothing has changed.
  std::optional<SteadyTime> NextDeadline() const;

  const Outlook& Publish() { return publisher_.Publish(); }

  void OnQueue(const Queue& queue) override;
  void OnQueueDeleted(const std::string& name) override;
  void OnNode(const Node& node) override;
  void OnCordon(const v1::Cordon& cordon) override;
  void OnQueued(const Job& job) override { intake_.Add(job); }
  void OnDequeued(const Job& job) override { intake_.Remove(job); }
  void OnRunBegan(const Job& job) override;
  void OnRunLeaving(const Job& job) override;
  void OnRunEnded(const Job& job) override;

 private:
  void SetAvailability(Site& site, bool ready);
  void Clear(const Site& site);
  void DropClaimsUnder(const KnownQueue& queue);

  bool StartClaim();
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
  Intake intake_;
  Publisher publisher_;
  TokenBucket rate_;
  bool nodes_changed_ = false;

  std::optional<Pass> pass_;
  const Pool* last_pool_ = nullptr;  // Pools take turns within a round.
  // These are kept for their allocations.
  Plan plan_;
  std::vector<JobId> members_;
  Decision decision_;
};

}  // namespace berth
