// The one answer to "does a quota block it?". Quotas are the limits of queues and of their users.
// What a pool has of a floating resource is a quota too, on the root of its share tree.
#pragma once

#include <algorithm>
#include <iterator>
#include <vector>

#include "model/shares.h"
#include "scheduler/feasibility/fit.h"

namespace berth {

// The quotas of a queue (kQueue) or of each of its users (kUserTotal) in one pool, unused. Those
// that are fractions have yet to be scaled. Those that count all pools come first, so each has the
// same index in every pool.
std::vector<Quota> QuotasOf(const v1::Queue& queue, ShareKind kind, const std::string& pool);
// Sets the amount of a quota that is a fraction, for a pool with these resources.
void ScaleQuota(Quota& quota, const Resources& capacity, const Resources& floating);

// Whether the quota counts jobs with these requirements, whatever their size.
inline bool AppliesTo(const Quota& quota, const Requirements& needs) {
  return quota.priority_class.empty() || quota.priority_class == needs.class_name;
}
// How much of the quota is taken by so many `jobs` that together get `size` on nodes, and
// `floating` from the pool. A claim or a grant counts as one job.
int64_t AmountTaken(const Quota& quota, const Requirements& needs, const Resources& size,
                    const Resources& floating, int64_t jobs = 1);
inline int64_t AmountTaken(const Quota& quota, const Tenancy& tenancy) {
  return AmountTaken(quota, tenancy.needs(), tenancy.Size(), tenancy.needs().floating);
}
// What is left of the quota at a horizon, without regard to its reservation. It can be negative.
int64_t Headroom(const Quota& quota, Horizon::Kind horizon);

// A job or a gang that is about to be placed.
struct QuotaRequest {
  int64_t AmountOf(const Quota& quota) const {
    return AmountTaken(quota, shape.lead(), size, shape.floating, shape.members);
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

// The nodes whose quotas count an account's jobs: the totals of its user, and then the account and
// its ancestors. `Node` is a node of a share tree, which may be const.
template <class Node>
class QuotaNodes {
 public:
  explicit QuotaNodes(Node& account) : account_(&account), above_(&account) {}

  // It is its own iterator.
  QuotaNodes begin() const { return *this; }
  static std::default_sentinel_t end() { return {}; }
  bool operator==(std::default_sentinel_t /*end*/) const { return above_ == nullptr; }
  Node* operator*() const { return IsAtTotal() ? account_->user_totals[total_] : above_; }
  QuotaNodes& operator++() {
    if (IsAtTotal()) {
      ++total_;
    } else {
      above_ = above_->parent;
    }
    return *this;
  }

 private:
  bool IsAtTotal() const { return total_ < account_->user_totals.size(); }

  Node* account_;
  Node* above_;
  size_t total_ = 0;
};

template <class Node>
struct QuotaViolationAt {
  // False if no quota blocks the request.
  explicit operator bool() const { return quota != nullptr; }

  Node* share = nullptr;
  decltype(share->quotas.data()) quota = nullptr;
  v1::ReasonCode code = v1::REASON_UNSPECIFIED;
};

// The first quota that blocks the request, in the order of QuotaNodes.
template <class Node>
QuotaViolationAt<Node> FindQuotaViolation(Node& account, const QuotaRequest& request) {
  for (Node* share : QuotaNodes(account)) {
    for (auto& quota : share->quotas) {
      if (const v1::ReasonCode code = CheckQuota(quota, request); code != v1::REASON_UNSPECIFIED)
        return {share, &quota, code};
    }
  }
  return {};
}

// Whether a limit of the account's user keeps the shape from starting now, whatever is reserved.
template <class Node>
bool IsOverUserLimit(const Node& account, const Shape& shape, const Resources& size) {
  const QuotaRequest request{shape, size, Horizon::Kind::kNow, /*ignores_reservations=*/true};
  return std::ranges::any_of(account.user_totals, [&](const Node* total) {
    return std::ranges::any_of(total->quotas, [&](const Quota& quota) {
      return CheckQuota(quota, request) != v1::REASON_UNSPECIFIED;
    });
  });
}

// How many more jobs with these requirements the limits on jobs allow the account, leaving what is
// reserved. It is INT64_MAX without such a limit, and can be negative.
template <class Node>
int64_t JobsLeft(const Node& account, const Requirements& needs) {
  int64_t left = INT64_MAX;
  for (const Node* share : QuotaNodes(account)) {
    for (const Quota& quota : share->quotas) {
      if (quota.resource == kRunningJobs && AppliesTo(quota, needs))
        left = std::min(left, Headroom(quota, Horizon::Kind::kNow) - quota.reserved);
    }
  }
  return left;
}

// A violation with its figures. `queue` is empty for a floating resource.
v1::Reason QuotaReason(v1::ReasonCode code, const Quota& quota, const QuotaRequest& request,
                       const std::string& queue, const std::string& pool);

}  // namespace berth
