#include "scheduler/fairshare/tree.h"

#include <algorithm>

namespace berth {

double UsableShare(const Resources& used, const PendingResources& pending,
                   std::span<const Quota> quotas, const Resources& capacity) {
  double allowed = 1;
  for (const Quota& quota : quotas) {
    const double all =
        std::max(pending.Amount(quota.resource) + static_cast<double>(used.Amount(quota.resource)),
                 pending.is_unbounded() ? static_cast<double>(capacity.Amount(quota.resource)) : 0);
    // A limit on one class leaves the queue free to use others.
    if (quota.priority_class.empty() && all > 0) {
      allowed = std::min(allowed, static_cast<double>(quota.amount) / all);
    }
  }
  return allowed * pending.ShareWith(used, capacity);
}

void DivideShare(double share, std::span<Contender> contenders) {
  std::ranges::sort(contenders, {}, [](const Contender& one) { return one.usable / one.weight; });
  // Summed from the end, because subtracting a large weight would swamp the small ones.
  double weights = 0;
  for (auto one = contenders.rbegin(); one != contenders.rend(); ++one) {
    weights += one->weight;
    *one->fair = one->weight / weights;
  }
  for (const Contender& one : contenders) {
    *one.fair = std::min(one.usable, share * *one.fair);
    share -= *one.fair;
  }
}

}  // namespace berth
