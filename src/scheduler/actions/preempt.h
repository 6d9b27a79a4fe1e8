// The action that makes room for a job by stopping others.
#pragma once

#include "scheduler/actions/plan.h"

namespace berth::scheduler {

// Whether preemptible runs are using resources of the reservation.
bool HasBorrowers(const Reservation& reservation);

// Lasts for one pass. It decides whether a search for victims is worth its cost, and FindVictims
// does the search.
class PreemptAction {
 public:
  explicit PreemptAction(PassContext& pass) : pass_(pass), pool_(pass.pool()) {}

  // Lets the jobs search again whose Pool::Backoff or DeferredPreemption is over, and makes a pass
  // due for the next that will be.
  void ExpireWaits();

  // A quick test of whether a job of the account may have victims. `shape` may be null.
  bool MayPreempt(const ShareNode& account, int32_t urgency, const Shape* shape);

  // Fills in the plan's assignments and victims if the job can start once those have gone.
  bool Try(const Candidate& job, Plan& plan);

  // Whether failed searches have taken so long that the pass should let other commands run.
  bool IsOverBudget() const;

 private:
  // When room is expected for the job, if that is soon and the plan's victims are much larger.
  std::optional<Time> RoomSoon(const Candidate& job, const Plan& plan, int64_t& visits) const;
  // Nothing if the plan's victims are to be stopped now.
  std::optional<DeferredPreemption> WhyNotYet(const Candidate& job, const Plan& plan,
                                              int64_t& visits) const;
  void SetDeferral(JobId job, std::optional<DeferredPreemption> deferral);

  PassContext& pass_;
  Pool& pool_;
  int64_t wasted_visits_ = 0;  // The nodes that failed searches have looked at.
};

}  // namespace berth::scheduler
