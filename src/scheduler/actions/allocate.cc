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
  const PoolShape& pool_shape = job.pool_shape();
  const Shape& shape = job.shape();
  // The holder of a reservation may use resources that others of its shape may not, so it has its
  // own record of failure in place of the FitCache.
  if (job.own != nullptr ? job.own->failed_at == pool_.indexes.freed_count() : !pool_shape.may_fit)
    return false;
  // An offer is not blocked by a quota, but cut down to it.
  if (!shape.takes_offers && CheckQuotas(job.account, shape, pool_shape.least, job.is_head))
    return false;

  const PlacementTerms terms = PlacementTerms::Of(shape, pass_.now().wall, job.own);
  bool fits = Find(job, terms, plan);
  if (fits && job.own == nullptr && reserve_.ReserveAheadOf(plan.assignments))
    fits = Find(job, terms, plan);
  if (!fits) NoteDoesNotFit(job);
  return fits && FitDefaultMemoryInQuotas(job, terms, plan);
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
  while (MemoryOf(plan.assignments) > job.pool_shape().least.memory_bytes &&
         CheckQuotas(job.account, job.shape(), SizeOf(plan.assignments), job.is_head)) {
    terms.default_memory_below = 0;
    for (const Assignment& assignment : plan.assignments) {
      if (assignment.needs->resources.memory_bytes > 0) continue;
      terms.default_memory_below = std::max(terms.default_memory_below, assignment.memory_bytes);
    }
    if (!Find(job, terms, plan)) {
      pool_.quota_rules_out_nodes = true;
      return false;
    }
  }
  return true;
}

void AllocateAction::NoteDoesNotFit(const Candidate& job) {
  if (job.own != nullptr) {
    job.own->failed_at = pool_.indexes.freed_count();
    return;
  }
  pool_.fit_cache.Close(job.pool_shape());
  // When one shape no longer fits on the few nodes that were freed, most others do not either.
  if (pool_.indexes.FreedSince(job.pool_shape().failed_at) &&
      std::exchange(resources_were_taken_, false))
    pool_.fit_cache.CloseUnfit(pool_.indexes);
}

}  // namespace berth::scheduler
