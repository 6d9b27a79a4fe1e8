#include "scheduler/actions/whole_nodes.h"

#include <algorithm>

#include "scheduler/fairshare/share_quotas.h"

namespace berth::scheduler {
namespace {

// The least that any quota of the job leaves of the resource.
int64_t LeftByQuotas(const Candidate& job, std::string_view resource, Horizon::Kind horizon) {
  int64_t left = INT64_MAX;
  for (const ShareNode* share : QuotaNodes(job.account)) {
    for (const Quota& quota : share->quotas) {
      if (quota.resource == resource && AppliesTo(quota, job.shape().lead()))
        left = std::min(left, std::max<int64_t>(Headroom(quota, horizon), 0));
    }
  }
  return left;
}

}  // namespace

NodeAmounts LargestNodeWithinQuotas(const Candidate& job) {
  const Shape& shape = job.shape();
  const Resources& least = job.pool_shape().least();
  // If even the smallest nodes are too much, then runs must leave the quota first anyway.
  const Horizon::Kind horizon = CheckQuotas(job.account, shape, least, /*has_reservation=*/true,
                                            Horizon::Kind::kAfterEvictions)
                                    ? Horizon::Kind::kWhenEmpty
                                    : Horizon::Kind::kAfterEvictions;
  NodeAmounts most = PlacementTerms::kUnbounded;
  for (const auto& [name, amount] : kNodeAmounts) {
    const int64_t left = LeftByQuotas(job, name, horizon);
    if (left >= job.pool_shape().most().Amount(name)) continue;
    // The other members of a gang take at least the smallest nodes.
    const int64_t each = shape.parts.size() == 1 ? least.Amount(name) / shape.members : 0;
    most.*amount = left - each * (shape.members - 1);
  }
  return most;
}

}  // namespace berth::scheduler
