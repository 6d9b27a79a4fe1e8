#include "scheduler/actions/allocate.h"

#include "scheduler/fairshare/share_quotas.h"

namespace berth::scheduler {
namespace {

int64_t MemoryOf(std::span<const Assignment> assignments) {
  int64_t bytes = 0;
  for (const Assignment& assignment : assignments) bytes += assignment.amounts.memory_bytes;
  return bytes;
}

// Lowers `most` below the largest amount of the resource that a member has got from its node. False
// if no choice of nodes changes that resource.
bool RuleOutLargest(std::string_view resource, std::span<const Assignment> assignments,
                    NodeAmounts& most) {
  for (const auto& [name, amount] : kNodeAmounts) {
    if (name != resource) continue;
    int64_t largest = 0;
    for (const Assignment& one : assignments) {
      if (one.needs->DependsOnNode()) largest = std::max(largest, one.amounts.*amount);
    }
    most.*amount = largest - 1;
    return largest > 0;
  }
  return false;
}

}  // namespace

bool AllocateAction::Try(const Candidate& job, Plan& plan) {
  return Fits(job, plan) &&
         (job.own != nullptr || !reserve_.ReserveAheadOf(job, plan.assignments) || Fits(job, plan));
}

bool AllocateAction::Fits(const Candidate& job, Plan& plan) {
  const Shape& shape = job.shape();
  // An offer is not blocked by a quota on a resource, but cut down to it.
  if (!shape.takes_offers &&
      CheckQuotas(job.account, shape, job.pool_shape().least(), job.HasReservation()))
    return false;
  if (shape.takes_offers && JobsLeft(job.account, shape.lead()) <= 0) return false;
  const PlacementTerms& terms = plan.terms.emplace(job.Terms(pass_.now().wall));
  return Find(job, terms, plan) && FitAmountsInQuotas(job, terms, plan);
}

bool AllocateAction::Find(const Candidate& job, const PlacementTerms& terms, Plan& plan) {
  if (!job.shape().takes_offers)
    return FindNodes(pass_.cluster(), job.pool_shape(), terms, plan.assignments);
  const bool others_wait = pool_.root.pending.count() > job.account.ShareHolder().pending.count();
  if (others_wait) pass_.NeedFairShares();
  plan.offer = FindOffer(job.account, job.pool_shape(), others_wait, pass_.now().wall);
  if (!plan.offer) return false;
  const Requirements& needs = job.shape().lead();
  // The offer has its own size, which is within the quotas. So no memory is checked against them.
  plan.assignments.assign(
      1, {plan.offer->node, &needs, {needs.resources.cpu_millis, 0, needs.resources.gpu_millis}});
  return true;
}

// Exclusive members, and those that name no memory, get more on larger nodes, perhaps more than a
// quota leaves. They then move to nodes that give them less.
bool AllocateAction::FitAmountsInQuotas(const Candidate& job, PlacementTerms terms, Plan& plan) {
  const Shape& shape = job.shape();
  while (shape.lead().exclusive ||
         MemoryOf(plan.assignments) > job.pool_shape().least().memory_bytes) {
    const QuotaViolation violation =
        CheckQuotas(job.account, shape, SizeOf(plan.assignments), job.HasReservation());
    if (!violation) break;
    if (!RuleOutLargest(violation.quota->resource, plan.assignments, terms.most) ||
        !Find(job, terms, plan))
      return false;
  }
  return true;
}

}  // namespace berth::scheduler
