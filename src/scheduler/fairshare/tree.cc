#include "scheduler/fairshare/tree.h"

#include <algorithm>

namespace berth {

double UsableShare(const Resources& used, const PendingResources& pending,
                   std::span<const Quota> quotas, const Resources& capacity) {
  // The fraction of the work that the tightest quota allows. If the jobs ask for 8 GPUs in all and
  // the quota is 2, only a quarter of their dominant share is usable.
  double allowed = 1;
  for (const Quota& quota : quotas) {
    const double all =
        std::max(pending.Amount(quota.resource) + static_cast<double>(used.Amount(quota.resource)),
                 pending.is_unbounded() ? static_cast<double>(capacity.Amount(quota.resource)) : 0);
    // A quota on one priority class is ignored, since the queue can use other classes.
    if (quota.priority_class.empty() && quota.resource != kRunningJobs && all > 0) {
      allowed = std::min(allowed, static_cast<double>(quota.amount) / all);
    }
  }
  return allowed * pending.ShareWith(used, capacity);
}

double PartThatFits(const PendingResources& pending, const Quota& quota,
                    const Resources& capacity) {
  // One offer can be for a job of any size.
  if (quota.resource == kRunningJobs && pending.is_unbounded() && quota.used_later < quota.amount)
    return 1;
  const double wanted =
      std::max(pending.Amount(quota.resource),
               pending.is_unbounded() ? static_cast<double>(capacity.Amount(quota.resource)) : 0);
  if (!quota.priority_class.empty() || wanted <= 0) return 1;
  return std::clamp(static_cast<double>(quota.amount - quota.used_later) / wanted, 0.0, 1.0);
}

void DivideShare(double share, std::span<Contender> contenders) {
  std::ranges::sort(contenders, {}, [](const Contender& one) { return one.usable / one.weight; });
  // Those that can use least for their weight come first, and each takes its part of what remains.
  // The first loop stores that part: its weight over the weights of itself and all after it. The
  // weights are summed from the end, because subtracting a large one from a total would lose the
  // small ones to rounding.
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
