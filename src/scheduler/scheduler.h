// What the core sees of the scheduler. Its parts are in the namespace berth::scheduler.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/model.h"
#include "model/view.h"
#include "scheduler/backlog/grants.h"

namespace berth {

namespace scheduler {
class Demands;
}

struct Placement {
  JobId job;
  NodeId node = 0;
  Devices gpus = 0;
  // See stored::Leased.
  bool fair_share_exempt = false;
  stored::PreemptionKind made_room_by = stored::PREEMPTION_KIND_UNSPECIFIED;
};

// What the core is to do, all in one row. It is empty for work that only concerns grants.
struct Decision {
  struct Eviction {
    JobId job;  // With the rest of its gang.
    stored::Preempted why;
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
class Scheduler : public ModelObserver {
 public:
  // `state` is that of the model that it will observe, and must outlive it. No node is ready at
  // first.
  static std::unique_ptr<Scheduler> Make(const State& state, std::shared_ptr<const Policy> policy);
  using Maker = std::function<decltype(Make)>;

  // A round lasts until the first call after its end.
  virtual void SetTime(Now now) = 0;
  virtual void SetReady(NodeId node, bool ready) = 0;
  virtual scheduler::Demands& demands() = 0;

  // The next thing to do, or null. The core carries it out and calls Confirm. If it stops asking
  // before null, it calls Rest before anything else changes.
  virtual const Decision* Propose() = 0;
  virtual void Confirm() = 0;
  virtual void Pause() = 0;
  // When there may be something to do although nothing has changed.
  virtual std::optional<SteadyTime> NextDeadline() const = 0;

  virtual const SchedulerSnapshot& Publish() = 0;
};

}  // namespace berth
