// The one answer to "does a quota block it?". Quotas are the limits of queues. What a pool has of
// a floating resource is a quota too, on the root of its share tree.
#pragma once

#include <vector>

#include "model/shares.h"
#include "scheduler/feasibility/fit.h"

namespace berth {

// The quotas of a queue in one pool, unused. Those that are fractions have yet to be scaled.
std::vector<Quota> QuotasOf(const v1::Queue& queue, const std::string& pool);
// Sets the amount of a quota that is a fraction, for a pool with these resources.
void ScaleQuota(Quota& quota, const Resources& capacity, const Resources& floating);

// Whether the quota counts jobs with these requirements, whatever their size.
inline bool AppliesTo(const Quota& quota, const Requirements& needs) {
  return quota.priority_class.empty() || quota.priority_class == needs.class_name;
}
// How much of the quota is taken by work that gets `size` on nodes, and `floating` from the pool.
int64_t AmountTaken(const Quota& quota, const Requirements& needs, const Resources& size,
                    const Resources& floating);
inline int64_t AmountTaken(const Quota& quota, const Tenancy& tenancy) {
  return AmountTaken(quota, tenancy.needs(), tenancy.Size(), tenancy.needs().floating);
}
// What is left of the quota at a horizon, without regard to its reservation. It can be negative.
int64_t Headroom(const Quota& quota, Horizon::Kind horizon);

// A job or a gang that is about to be placed.
struct QuotaRequest {
  int64_t AmountOf(const Quota& quota) const {
    return AmountTaken(quota, shape.lead(), size, shape.floating);
  }

  const Shape& shape;
  const Resources& size;  // Of all members, as they get it on their nodes.
  Horizon::Kind horizon = Horizon::Kind::kNow;
  // Set for a job that has a reservation of its own, of nodes or of a quota. Other jobs' quota
  // reservations do not block it, or else two such jobs could wait for each other for ever.
  bool ignores_reservations = false;
};

// REASON_QUOTA, REASON_QUOTA_RESERVED, or REASON_UNSPECIFIED if the quota allows the request.
v1::ReasonCode CheckQuota(const Quota& quota, const QuotaRequest& request);

// `Node` is a node of a share tree, which may be const.
template <class Node>
struct QuotaViolationAt {
  // False if no quota blocks the request.
  explicit operator bool() const { return quota != nullptr; }

  Node* share = nullptr;
  decltype(share->quotas.data()) quota = nullptr;
  v1::ReasonCode code = v1::REASON_UNSPECIFIED;
};

// The first quota that blocks the request, on the way from an account up to its pool.
template <class Node>
QuotaViolationAt<Node> FindQuotaViolation(Node& account, const QuotaRequest& request) {
  for (Node* share = &account; share != nullptr; share = share->parent) {
    for (auto& quota : share->quotas) {
      if (const v1::ReasonCode code = CheckQuota(quota, request); code != v1::REASON_UNSPECIFIED)
        return {share, &quota, code};
    }
  }
  return {};
}

// A violation with its figures. `queue` is empty for a floating resource.
v1::Reason QuotaReason(v1::ReasonCode code, const Quota& quota, const QuotaRequest& request,
                       const std::string& queue, const std::string& pool);

}  // namespace berth
