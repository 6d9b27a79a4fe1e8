#include "scheduler/actions/plan.h"

#include <algorithm>

#include "scheduler/actions/whole_nodes.h"

namespace berth::scheduler {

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
