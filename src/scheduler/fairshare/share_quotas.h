// The quotas in the scheduler's share tree: setting them up, and reserving them for blocked jobs.
// feasibility/quota.h has the rules.
#pragma once

#include "scheduler/feasibility/quota.h"
#include "scheduler/pool.h"

namespace berth::scheduler {

using QuotaViolation = QuotaViolationAt<ShareNode>;

// Builds the node's quotas anew from its queue's settings, with no usage.
void SetQuotas(ShareNode& share);
// For a new node, takes over the state of the quotas that count all pools from another pool.
void CopyQuotasOfAllPools(ShareNode& share);
// Recomputes the quotas in and below `share` that are fractions of the pool.
void RescaleQuotas(ShareNode& share);

// The first quota that keeps a job of the account from getting `size`. For `has_reservation`, see
// QuotaRequest::ignores_reservations.
inline QuotaViolation CheckQuotas(ShareNode& account, const Shape& shape, const Resources& size,
                                  bool has_reservation,
                                  Horizon::Kind horizon = Horizon::Kind::kNow) {
  return FindQuotaViolation(account, {shape, size, horizon, has_reservation});
}

// Reserves the violated quota for the job, unless it is reserved already for a job that may keep
// it. What the account had reserved for another job is released. A job that waits for a user limit
// keeps nothing else.
void ReserveQuota(ShareNode& account, const QuotaViolation& violation, const JobOrderKey& job,
                  const PoolShape& pool_shape);
void ReleaseQuotaReservation(ShareNode& account);

}  // namespace berth::scheduler
