// The core's interface for front ends that schedule work of their own, such as Mesos and YARN.
#pragma once

#include <string>
#include <vector>

#include "core/jobs/submit.h"
#include "core/nodes/agents.h"
#include "core/plugins/core_plugin.h"

namespace berth {

// Lets front ends get resources from the scheduler through demands and grants, keep records in the
// log, and run plugins in the core. Demands and grants are not logged. An unknown id is kNotFound.
//
// Grants and revocations go to the plugins. If there is no plugin, they come out with each batch.
class FrontEnds {
 public:
  FrontEnds(Recorder& recorder, Scheduler& scheduler, Agents& agents, const Policy& policy)
      : recorder_(recorder), demands_(scheduler.demands()), agents_(agents), policy_(policy) {}

  struct Ask {
    // Only its queue, resources, constraints, class, priority and time limit matter. It needs no
    // process.
    v1::JobSpec spec;
    std::string owner;
    int64_t count = 1;
    NodePreferences preferences;
    std::optional<OfferTerms> offers;
    std::string sharer;  // See stored::Template.
    // The demand waits behind the jobs up to this submission number. Default: all existing jobs.
    std::optional<uint64_t> number;
  };
  // The demand is kept even if no node could hold it.
  Result<DemandId> AddDemand(const Ask& ask);
  // Sets how many more grants the demand wants.
  Status SetCount(DemandId id, int64_t count);
  // The demand's grants remain. Deleting a queue removes its demands, and also revokes their
  // grants.
  Status RemoveDemand(DemandId id);

  // The contracts of these three are in scheduler/backlog/demands.h.
  Status SetDeclined(DemandId id, NodeId node, std::vector<OfferSize> sizes);
  Status SetYields(DemandId id, bool yields);
  Status Yield(GrantId id);

  Status Release(GrantId id);
  // Submits the jobs and starts them on the grants' node, all or none, and releases what they leave
  // of the grants. The jobs must have the grants' queue and class, and must fit in the grants
  // together. `ids` must not be empty.
  Result<std::vector<Admitted>> Accept(std::span<const GrantId> ids, SubmitCommand command);
  // How many jobs the limits on jobs allow Accept to start from these grants.
  int64_t JobsAllowed(std::span<const GrantId> ids) const;
  // Makes the checks of Accept on the grants and the jobs' fit, and changes nothing.
  Status CheckAccept(std::span<const GrantId> ids, const SubmitCommand& command) const {
    return FitInGrants(ids, command).status();
  }
  // Cancels a job. `grace`, if set, replaces the job's grace period, and a later call can shorten
  // it.
  void Kill(JobId id, const std::string& author, const std::string& reason,
            std::optional<Duration> grace);

  // See stored::Record.
  void PutRecord(std::string key, std::string value);
  void DeleteRecord(const std::string& key);

  Now now() const { return {recorder_.time(), steady_}; }
  // Passes to the plugins the events, grants and deadlines that they have not seen yet. Call it
  // before giving a plugin a command. True if there were grants or deadlines.
  bool CatchUp();

  // Only Core calls the rest.

  void AddPlugin(std::unique_ptr<CorePlugin> plugin) { plugins_.push_back(std::move(plugin)); }
  void SetTime(SteadyTime now) { steady_ = now; }
  void OnNodeLost(NodeId node);
  std::optional<SteadyTime> NextDeadline() const;
  // Call it just before the row is taken.
  std::vector<std::function<void()>> TakeOutputs();

 private:
  // Checks that the jobs fit in the grants, and returns the GPUs of each job.
  Result<std::vector<Devices>> FitInGrants(std::span<const GrantId> ids,
                                           const SubmitCommand& command) const;

  Recorder& recorder_;
  scheduler::Demands& demands_;
  Agents& agents_;
  const Policy& policy_;
  SteadyTime steady_;
  int delivered_events_ = 0;  // How many events of the open row the plugins have seen.
  std::vector<std::unique_ptr<CorePlugin>> plugins_;
};

}  // namespace berth
