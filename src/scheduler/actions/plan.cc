#include "scheduler/actions/plan.h"

#include <algorithm>

#include "scheduler/actions/whole_nodes.h"
#include "scheduler/feasibility/quota.h"

namespace berth::scheduler {

bool Candidate::HasReservation() const {
  if (own != nullptr || account.blocked.quota_job == key.id) return true;
  if (pool_shape().shape_state->in_pools.size() == 1) return false;
  // A limit on jobs counts all pools, and may have been reserved in another.
  const auto is_for_job = [&](const Quota& quota) { return quota.reserved_for == key.id; };
  bool is_reserved = false;
  for (const ShareNode* share : QuotaNodes(account))
    is_reserved = is_reserved || std::ranges::any_of(share->quotas, is_for_job);
  return is_reserved;
}

PlacementTerms Candidate::Terms(Time now) const {
  PlacementTerms terms = PlacementTerms::Of(pool_shape(), now, head.lane->prediction, own);
  // Anyone can earn short predictions. So once a backfilled job has outlived its own, its account
  // needs time limits to backfill, until the reservations that existed then have ended.
  const auto existed = [&](const auto& one) { return one->made <= account.blocked.overran_at; };
  if (terms.predicted > Duration() && std::ranges::any_of(account.pool->reservations, existed))
    terms.predicted = {};
  if (shape().lead().exclusive) terms.most = LargestNodeWithinQuotas(*this);
  return terms;
}

}  // namespace berth::scheduler
