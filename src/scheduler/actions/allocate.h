// The action that starts a job on resources that are free now.
#pragma once

#include "scheduler/actions/plan.h"
#include "scheduler/actions/reserve.h"

namespace berth::scheduler {

// Lasts for one pass.
class AllocateAction {
 public:
  AllocateAction(PassContext& pass, ReserveAction& reserve)
      : pass_(pass), pool_(pass.pool()), reserve_(reserve) {}

  // Fills in the plan's assignments, or its offer, if the job can start now. Blocked jobs that it
  // would overtake get their reservations first. If it does not fit, the FitCache learns that.
  bool Try(const Candidate& job, Plan& plan);

  // Call this after each plan, since that has taken resources.
  void NoteResourcesTaken() { resources_were_taken_ = true; }

 private:
  bool Find(const Candidate& job, const PlacementTerms& terms, Plan& plan);
  bool FitDefaultMemoryInQuotas(const Candidate& job, PlacementTerms terms, Plan& plan);
  void NoteDoesNotFit(const Candidate& job);

  PassContext& pass_;
  Pool& pool_;
  ReserveAction& reserve_;
  bool resources_were_taken_ = true;  // Since the last call of FitCache::CloseUnfit.
};

}  // namespace berth::scheduler
