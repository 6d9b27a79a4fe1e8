#include "scheduler/fairshare/share_quotas.h"

#include <algorithm>

#include "scheduler/backlog/backlog.h"
#include "scheduler/fairshare/tenants.h"

namespace berth::scheduler {
namespace {

void Rescale(ShareNode& share) {
  Pool& pool = *share.pool;
  for (Quota& quota : share.quotas) ScaleQuota(quota, pool.capacity, pool.floating);
  share.quota_freed_at = pool.Tick();
  MarkChanged(share);
}

// Releases the quotas of one node that are reserved for the job.
void ReleaseQuotasOf(JobId job, ShareNode& share) {
  for (Quota& quota : share.quotas) {
    if (quota.reserved_for != job) continue;
    quota.reserved_for = {};
    quota.reserved = 0;
    NoteQuotaChanged(share, quota, /*has_gained=*/true);
    share.pool->MarkDirty();
    WakeOtherPools(share);
  }
}

// A job that is not blocked everywhere keeps the quotas that count all pools, or else another pool
// would reserve them again and again.
void ReleaseQueueQuotas(ShareNode& account, JobId job, bool is_blocked_everywhere) {
  for (ShareNode* share = &account; share != nullptr; share = share->parent) {
    if (is_blocked_everywhere || std::ranges::none_of(share->quotas, &Quota::counts_all_pools))
      ReleaseQuotasOf(job, *share);
  }
}

// Jobs that are in one line but in several accounts must not keep a quota from the first of them.
// They are those of one user in several subqueues, of one queue in several pools, and of users
// without shares of their own.
bool TakesOver(const ShareNode& account, const Quota& quota, const JobOrderKey& job) {
  const JobOrderKey holder{quota.reserved_urgency, quota.reserved_priority, Time(),
                           quota.reserved_for};
  return job < holder && (quota.is_user_limit || quota.counts_all_pools || !account.has_own_share);
}

// Releases what the accounts in and below `share` have reserved for the job.
void ReleaseForJobUnder(ShareNode& share, JobId job) {
  if (share.blocked.quota_job == job) ReleaseQuotaReservation(share);
  for (const auto& child : share.children) ReleaseForJobUnder(*child, job);
}

// Takes a quota of `share` from the job that has reserved it, which must then respect the
// reservations of others again.
void Displace(ShareNode& share, const Quota& quota) {
  const JobId holder = quota.reserved_for;
  ShareNode& top = quota.is_user_limit ? *share.parent : share;
  if (!quota.counts_all_pools) return ReleaseForJobUnder(top, holder);
  for (ShareNode* in_pool : *top.in_pools) {
    if (in_pool != nullptr) ReleaseForJobUnder(*in_pool, holder);
  }
}

}  // namespace

void SetQuotas(ShareNode& share) {
  share.quotas.clear();
  if (share.queue != nullptr) {
    share.quotas = QuotasOf(*share.queue->settings, share.kind, share.pool->name);
  } else {
    for (const auto& [name, amount] : share.pool->floating.named)
      share.quotas.push_back({.resource = name, .amount = amount});
  }
  Rescale(share);
}

void CopyQuotasOfAllPools(ShareNode& share) {
  for (const ShareNode* other : *share.in_pools) {
    if (other == nullptr || other == &share) continue;
    for (size_t at = 0; at < share.quotas.size() && share.quotas[at].counts_all_pools; ++at)
      share.quotas[at] = other->quotas[at];
  }
}

void RescaleQuotas(ShareNode& share) {
  if (!share.quotas.empty()) Rescale(share);
  for (const auto& child : share.children) RescaleQuotas(*child);
  for (const auto& total : share.totals) RescaleQuotas(*total);
}

void ReserveQuota(ShareNode& account, const QuotaViolation& violation, const JobOrderKey& job,
                  const PoolShape& pool_shape) {
  if (account.blocked.quota_job != job.id) ReleaseQuotaReservation(account);
  Quota& quota = *violation.quota;
  // Not for a limit that is only reserved: the job may ignore that in another pool, which would
  // then reserve the queues' quotas again, and so on for ever.
  if (quota.is_user_limit && violation.code == v1::REASON_QUOTA) {
    ReleaseQueueQuotas(account, job.id,
                       quota.counts_all_pools || pool_shape.shape_state->in_pools.size() == 1);
  }
  const int64_t taken = QuotaRequest{*pool_shape.shape, pool_shape.least()}.AmountOf(quota);
  if (taken == 0 || (quota.reserved > 0 && !TakesOver(account, quota, job))) return;
  if (quota.reserved > 0) Displace(*violation.share, quota);
  account.blocked.quota_job = quota.reserved_for = job.id;
  quota.reserved = taken;
  quota.reserved_urgency = job.urgency;
  quota.reserved_priority = job.priority;
  NoteQuotaChanged(*violation.share, quota, /*has_gained=*/false);
}

void ReleaseQuotaReservation(ShareNode& account) {
  const JobId job = std::exchange(account.blocked.quota_job, {});
  if (job == JobId()) return;
  for (ShareNode* share : QuotaNodes(account)) ReleaseQuotasOf(job, *share);
}

}  // namespace berth::scheduler
