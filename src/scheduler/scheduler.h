// The interface between the core and the scheduler. The implementation is in the namespace
// berth::scheduler, and starts at incremental.h.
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

// A job that is to start, and where.
struct Placement {
  JobId job;
  NodeId node = 0;
  Devices gpus = 0;
  // These two are recorded with the run: see stored::Leased.
  bool fair_share_exempt = false;
  stored::PreemptionKind made_room_by = stored::PREEMPTION_KIND_UNSPECIFIED;
  const v1::Layout* layout = nullptr;  // That of its gang, if any. Valid as long as the decision.
};

// What the core is to do next, all in one row of the log. A decision that only makes or revokes
// grants is empty, because grants are not stored.
struct Decision {
  struct Eviction {
    JobId job;  // If it is in a gang, the other members are evicted too.
    stored::Preempted why;
  };

  std::vector<Placement> starts;
  std::vector<Eviction> evictions;
  // The job that the evictions are for, if it shares a record with other members of its array. The
  // core must split it off into a record of its own.
  std::optional<JobId> claimant;
  // The scheduler has searched for a long time, and the core should run other commands first.
  bool yield = false;
};

// Decides which jobs start where, and which are preempted. The scheduler observes the model and
// only proposes; the core verifies each decision and carries it out. It is incremental: it looks at
// a pool only after a change there, and then only at the shapes that may fit now.
//
// Not thread-safe: only the core's thread may call it.
class Scheduler : public ModelObserver {
 public:
  // `state` belongs to the model that the scheduler will observe, and must outlive the scheduler.
  // No node is ready at first.
  static std::unique_ptr<Scheduler> Make(const State& state, std::shared_ptr<const Policy> policy);
  using Maker = std::function<decltype(Make)>;

  // The scheduler has no clock of its own. These calls also measure how long a round takes: up to
  // the first call after the round has ended.
  virtual void SetTime(Now now) = 0;
  // A node is ready while its agent is connected and has no stale runs. Only ready nodes get jobs.
  virtual void SetReady(NodeId node, bool ready) = 0;
  virtual scheduler::Demands& demands() = 0;

  // Returns the next decision, which is valid until the next call, or null if there is nothing to
  // do. The core carries it out and calls Confirm. If the core stops before it gets null, or gets a
  // `yield`, it must call Pause before anything else changes.
  virtual const Decision* Propose() = 0;
  virtual void Confirm() = 0;
  virtual void Pause() = 0;
  // When to call Propose again even if nothing has changed, such as when a rate limit allows the
  // next start.
  virtual std::optional<SteadyTime> NextDeadline() const = 0;

  // Brings the scheduler's part of the view up to date, and returns it.
  virtual const SchedulerSnapshot& Publish() = 0;
};

}  // namespace berth
