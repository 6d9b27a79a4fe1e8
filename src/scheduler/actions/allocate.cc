#include "scheduler/actions/allocate.h"

#include "scheduler/fairshare/share_quotas.h"

namespace berth::scheduler {
namespace {

int64_t MemoryOf(std::span<const Assignment> assignments) {
  int64_t bytes = 0;
  for (const Assignment& assignment : assignments) bytes += assignment.memory_bytes;
  return bytes;
}

}  // namespace

bool AllocateAction::Try(const Candidate& job, Plan& plan) {
  return Fits(job, plan) &&
         (job.own != nullptr || !reserve_.ReserveAheadOf(job, plan.assignments) || Fits(job, plan));
}

bool AllocateAction::Fits(const Candidate& job, Plan& plan) {
  const Shape& shape = job.shape();
  // An offer is not blocked by a quota, but cut down to it.
  if (!shape.takes_offers &&
      CheckQuotas(job.account, shape, job.pool_shape().least(), job.HasReservation()))
    return false;
  const PlacementTerms& terms = plan.terms.emplace(job.Terms(pass_.now().wall));
  return Find(job, terms, plan) && FitDefaultMemoryInQuotas(job, terms, plan);
}

bool AllocateAction::Find(const Candidate& job, const PlacementTerms& terms, Plan& plan) {
  if (!job.shape().takes_offers)
    return FindNodes(pass_.cluster(), job.pool_shape(), terms, plan.assignments);
  const bool others_wait = pool_.root.pending.count() > job.account.pending.count();
  if (others_wait) pass_.NeedFairShares();
  plan.offer = FindOffer(job.account, job.pool_shape(), others_wait, pass_.now().wall);
  if (plan.offer) plan.assignments.assign(1, {plan.offer->node, &job.shape().lead()});
  return plan.offer.has_value();
}

// Members that name no memory get more of it on larger nodes, perhaps more than a quota leaves.
// They then move to nodes that give them less.
bool AllocateAction::FitDefaultMemoryInQuotas(const Candidate& job, PlacementTerms terms,
                                              Plan& plan) {
  while (MemoryOf(plan.assignments) > job.pool_shape().least().memory_bytes &&
         CheckQuotas(job.account, job.shape(), SizeOf(plan.assignments), job.HasReservation())) {
    terms.default_memory_below = 0;
    for (const Assignment& assignment : plan.assignments) {
      if (assignment.needs->resources.memory_bytes > 0) continue;
      terms.default_memory_below = std::max(terms.default_memory_below, assignment.memory_bytes);
    }
    if (!Find(job, terms, plan)) return false;
  }
  return true;
}

}  // namespace berth::scheduler
