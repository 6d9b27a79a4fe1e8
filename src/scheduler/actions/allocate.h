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
  // would overtake get their reservations first.
  bool Try(const Candidate& job, Plan& plan);
  // The same for a job that is not going to start yet, and so overtakes nobody.
  bool Fits(const Candidate& job, Plan& plan);

 private:
  bool Find(const Candidate& job, const PlacementTerms& terms, Plan& plan);
  bool FitAmountsInQuotas(const Candidate& job, PlacementTerms terms, Plan& plan);

  PassContext& pass_;
  Pool& pool_;
  ReserveAction& reserve_;
};

}  // namespace berth::scheduler
