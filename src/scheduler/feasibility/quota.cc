#include "scheduler/feasibility/quota.h"

#include "model/policy.h"
#include "model/validation/queue_rules.h"

namespace berth {

std::vector<Quota> QuotasOf(const v1::Queue& queue, ShareKind kind, const std::string& pool) {
  const bool of_user = kind == ShareKind::kUserTotal;
  const LimitList& all = of_user ? queue.user_limits() : queue.limits();
  std::vector<Quota> quotas;
  for (const v1::Limit& limit : all) {
    if (!LimitAppliesIn(all, limit, pool)) continue;
    quotas.push_back(
        {.resource = limit.resource(),
         .priority_class = limit.priority_class(),
         .fraction = limit.has_fraction() ? std::optional(limit.fraction()) : std::nullopt,
         .amount = limit.amount(),
         .counts_all_pools = CountsAllPools(limit),
         .is_user_limit = of_user});
  }
  std::ranges::stable_partition(quotas, &Quota::counts_all_pools);
  return quotas;
}

void ScaleQuota(Quota& quota, const Resources& capacity, const Resources& floating) {
  if (!quota.fraction) return;
  quota.amount =
      PartOf(*quota.fraction, capacity.Amount(quota.resource) + floating.Amount(quota.resource));
}

int64_t AmountTaken(const Quota& quota, const Requirements& needs, const Resources& size,
                    const Resources& floating, int64_t jobs) {
  if (!AppliesTo(quota, needs)) return 0;
  if (quota.resource == kRunningJobs) return jobs;
  return size.Amount(quota.resource) + floating.Amount(quota.resource);
}

int64_t Headroom(const Quota& quota, Horizon::Kind horizon) {
  switch (horizon) {
    case Horizon::Kind::kNow: return quota.amount - std::max(quota.used_now, quota.used_later);
    case Horizon::Kind::kAfterEvictions: return quota.amount - quota.used_later;
    case Horizon::Kind::kWhenEmpty: break;
  }
  return quota.amount;
}

v1::ReasonCode CheckQuota(const Quota& quota, const QuotaRequest& request) {
  const int64_t taken = request.AmountOf(quota);
  if (taken == 0) return v1::REASON_UNSPECIFIED;
  if (taken > Headroom(quota, request.horizon)) return v1::REASON_QUOTA;
  if (request.ignores_reservations || request.horizon == Horizon::Kind::kWhenEmpty)
    return v1::REASON_UNSPECIFIED;

  // A reservation only blocks jobs that are smaller than its own, and no more urgent. Sizes are
  // compared without default memory, so that a job is never let through by getting more of that.
  const Shape& shape = request.shape;
  const bool is_smaller =
      AmountTaken(quota, shape.lead(), shape.total, shape.floating, shape.members) < quota.reserved;
  // Under a user's limit on jobs all are equally large. Those that fit anywhere would take every
  // place from one that has to wait for nodes.
  const bool must_yield = is_smaller || (quota.is_user_limit && quota.resource == kRunningJobs);
  const bool is_blocked = must_yield && shape.lead().urgency <= quota.reserved_urgency &&
                          taken + quota.reserved > Headroom(quota, Horizon::Kind::kAfterEvictions);
  return is_blocked ? v1::REASON_QUOTA_RESERVED : v1::REASON_UNSPECIFIED;
}

v1::Reason QuotaReason(v1::ReasonCode code, const Quota& quota, const QuotaRequest& request,
                       const std::string& queue, const std::string& pool) {
  v1::Reason reason;
  reason.set_code(code);
  reason.set_resource(quota.resource);
  reason.set_needed(request.AmountOf(quota));
  reason.set_available(quota.amount);
  reason.set_in_use(quota.amount - Headroom(quota, request.horizon));
  reason.set_priority_class(quota.priority_class);
  reason.set_queue(queue);
  reason.set_is_user_limit(quota.is_user_limit);
  if (!quota.counts_all_pools) reason.set_pool(pool);
  return reason;
}

}  // namespace berth
