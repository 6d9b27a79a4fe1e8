#include "scheduler/fairshare/share_quotas.h"

#include "scheduler/fairshare/tenants.h"

namespace berth::scheduler {
namespace {

void Rescale(ShareNode& share) {
  Pool& pool = *share.pool;
  for (Quota& quota : share.quotas) ScaleQuota(quota, pool.capacity, pool.floating);
  share.quota_freed_at = pool.Tick();
  MarkChanged(share);
}

}  // namespace

void SetQuotas(ShareNode& share) {
  share.quotas.clear();
  if (share.queue != nullptr) {
    share.quotas = QuotasOf(*share.queue->settings, share.pool->name);
  } else {
    for (const auto& [name, amount] : share.pool->floating.named)
      share.quotas.push_back({.resource = name, .amount = amount});
  }
  Rescale(share);
}

void RescaleQuotas(ShareNode& share) {
  if (!share.quotas.empty()) Rescale(share);
  for (const auto& child : share.children) RescaleQuotas(*child);
}

void ReserveQuota(ShareNode& account, const QuotaViolation& violation, JobId job,
                  const PoolShape& pool_shape) {
  if (account.blocked.quota_job != job) ReleaseQuotaReservation(account);
  Quota& quota = *violation.quota;
  const int64_t taken = QuotaRequest{*pool_shape.shape, pool_shape.least()}.AmountOf(quota);
  if (quota.reserved > 0 || taken == 0) return;
  account.blocked.quota_job = quota.reserved_for = job;
  quota.reserved = taken;
  quota.reserved_urgency = pool_shape.shape->lead().urgency;
  MarkChanged(*violation.share);
}

void ReleaseQuotaReservation(ShareNode& account) {
  const JobId job = std::exchange(account.blocked.quota_job, {});
  if (job == JobId()) return;
  for (ShareNode* share = &account; share != nullptr; share = share->parent) {
    for (Quota& quota : share->quotas) {
      if (quota.reserved_for != job) continue;
      quota.reserved_for = {};
      quota.reserved = 0;
      share->quota_freed_at = share->pool->Tick();
      share->pool->MarkDirty();
      MarkChanged(*share);
    }
  }
}

}  // namespace berth::scheduler
