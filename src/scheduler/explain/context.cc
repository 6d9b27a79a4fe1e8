#include "scheduler/explain/context.h"

namespace berth {

SchedulingUnit SchedulingUnit::Of(const State& state, const Job& job) {
  if (job.shared().gang == nullptr) return {job, Shape::Of(job.shared().needs)};
  const Gang& gang = *state.gangs.Find(job.GangKey());
  SchedulingUnit unit{.shape = Shape::Of(state, gang)};
  state.ForEachMember(gang, [&](const Job& member) {
    if (unit.lead.submission == nullptr) unit.lead = member;
  });
  return unit;
}

const PoolSnapshot::Reservation* ExplainContext::ReservationOf(JobId id) const {
  const PoolSnapshot::Reservation* first = nullptr;
  view_.scheduler.pools.ForEach([&](const auto& pool) {
    for (const PoolSnapshot::Reservation& reservation : pool->reservations) {
      if (reservation.job == id && (first == nullptr || reservation.start < first->start))
        first = &reservation;
    }
  });
  return first;
}

const std::vector<NodeId>* ExplainContext::ClaimOf(JobId id) {
  if (!claims_) {
    claims_.emplace();
    view_.scheduler.withheld.ForEach([&](const auto& withheld) {
      for (const JobId claimant : withheld->claimants)
        (*claims_)[claimant].push_back(withheld->node);
    });
  }
  const auto claim = claims_->find(id);
  return claim == claims_->end() ? nullptr : &claim->second;
}

ReservationAccess ExplainContext::AccessOf(const SchedulingUnit& unit) const {
  ReservationAccess access = ReservationAccess::Of(unit.shape, view_.scheduler.time);
  access.own_job = unit.lead.id();
  return access;
}

std::string ExplainContext::NameOf(JobId id) const {
  const Job* job = state().FindJob(id);
  if (job == nullptr) return "";
  return ShortId(id, job->submission->is_array() && job->shared().gang == nullptr);
}

}  // namespace berth
