#pragma once

#include <string>
#include <vector>

#include "core/agents.h"
#include "core/submit.h"

namespace berth {

// The core's side of demands and grants: how a front end that has its own idea of jobs gets room
// from the one scheduler. None of it is logged. Grants and revocations come out with each step, and
// an unknown id is kNotFound.
class FrontEnds {
 public:
  FrontEnds(Recorder& recorder, Scheduler& scheduler, Agents& agents, const Policy& policy)
      : recorder_(recorder), demands_(scheduler.demands()), agents_(agents), policy_(policy) {}

  struct Ask {
    // Its queue, resources, constraints, class, priority and time limit count. It needs no process.
    v1::JobSpec spec;
    std::string owner;
    int64_t count = 1;
    Wishes wishes;
  };
  // It is kept even if no node could hold it.
  Result<DemandId> AddDemand(const Ask& ask);
  // How many more grants it wants.
  Status SetCount(DemandId id, int64_t count);
  // Its grants stay. Deleting a queue removes its demands, and revokes their grants.
  Status RemoveDemand(DemandId id);

  Status Release(GrantId id);
  // Submits the jobs and starts them on the grant's node, all or none, and gives back what they
  // leave. They must be of its queue and class, and fit in it together.
  Result<std::vector<Admitted>> Accept(GrantId id, SubmitCommand command);

 private:
  Recorder& recorder_;
  scheduler::Demands& demands_;
  Agents& agents_;
  const Policy& policy_;
};

}  // namespace berth
