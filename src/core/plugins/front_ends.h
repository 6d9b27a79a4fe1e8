#pragma once

#include <string>
#include <vector>

#include "core/jobs/submit.h"
#include "core/nodes/agents.h"
#include "core/plugins/core_plugin.h"

namespace berth {

// The core's side of the front ends that have their own idea of jobs: how they get room from the
// one scheduler, and keep records. Demands and grants are not logged, and an unknown id is
// kNotFound. Grants and revocations go to the residents or, if there are none, come out with each
// step.
class FrontEnds {
 public:
  FrontEnds(Recorder& recorder, Scheduler& scheduler, Agents& agents, const Policy& policy)
      : recorder_(recorder), demands_(scheduler.demands()), agents_(agents), policy_(policy) {}

  struct Ask {
    // Its queue, resources, constraints, class, priority and time limit count. It needs no process.
    v1::JobSpec spec;
    std::string owner;
    int64_t count = 1;
    NodePreferences preferences;
    std::optional<OfferTerms> offers;
    std::string sharer;  // See stored::Template.
    // It waits behind the jobs up to this one. Default: all that there are.
    std::optional<uint64_t> number;
  };
  // It is kept even if no node could hold it.
  Result<DemandId> AddDemand(const Ask& ask);
  // How many more grants it wants.
  Status SetCount(DemandId id, int64_t count);
  // Its grants stay. Deleting a queue removes its demands, and revokes their grants.
  Status RemoveDemand(DemandId id);

  // The contracts of these three are in scheduler/backlog/demands.h.
  Status SetDeclined(DemandId id, NodeId node, std::vector<OfferSize> sizes);
  Status SetYields(DemandId id, bool yields);
  Status Yield(GrantId id);

  Status Release(GrantId id);
  // Submits the jobs and starts them on the grants' node, all or none, and gives back what they
  // leave. They must be of the grants' queue and class, and fit in them together.
  Result<std::vector<Admitted>> Accept(std::span<const GrantId> ids, SubmitCommand command);
  // What Accept would say, without doing it.
  Status CheckAccept(std::span<const GrantId> ids, const SubmitCommand& command) const {
    return Seat(ids, command).status();
  }
  // Cancels a job, with a grace period in place of its own. A later call can shorten that.
  void Kill(JobId id, const std::string& author, const std::string& reason,
            std::optional<Duration> grace);

  // See stored::Record.
  void PutRecord(std::string key, std::string value);
  void DeleteRecord(const std::string& key);

  Now now() const { return {recorder_.time(), steady_}; }
  // Tells the residents of all that they have not heard. Call it before giving one a command. True
  // if there were grants or deadlines.
  bool CatchUp();

  // The rest is for the core.

  void AddPlugin(std::unique_ptr<CorePlugin> plugin) { plugins_.push_back(std::move(plugin)); }
  void SetTime(SteadyTime now) { steady_ = now; }
  void NoteLoss(NodeId node);
  std::optional<SteadyTime> NextDeadline() const;
  // Just before the row is taken.
  std::vector<std::function<void()>> TakeOutputs();

 private:
  // The devices of each job.
  Result<std::vector<Devices>> Seat(std::span<const GrantId> ids,
                                    const SubmitCommand& command) const;

  Recorder& recorder_;
  scheduler::Demands& demands_;
  Agents& agents_;
  const Policy& policy_;
  SteadyTime steady_;
  int heard_ = 0;  // Events of the open row.
  std::vector<std::unique_ptr<CorePlugin>> plugins_;
};

}  // namespace berth
