#include "scheduler/backlog/claims.h"

#include <algorithm>

#include "scheduler/actions/node_search.h"
#include "scheduler/fairshare/share_quotas.h"

namespace berth::scheduler {
namespace {

bool IsOverQuota(const Tenancy& tenancy) {
  for (const ShareNode* share : QuotaNodes(*tenancy.account)) {
    for (const Quota& quota : share->quotas) {
      if (quota.used_now > quota.amount && AmountTaken(quota, tenancy) > 0) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

void Claims::Add(Claim claim, std::span<const Template* const> templates, Time now) {
  const auto kept = std::make_shared<Claim>(std::move(claim));
  ++kept->lane->pins;
  backlog_.Remove(*kept->lane, kept->lane_key, 1);
  for (size_t at = 0; at < kept->members.size(); ++at) {
    const Assignment& assignment = kept->assignments[at];
    by_member_[kept->members[at]] = kept;
    cluster_.Occupy(*assignment.node, {.id = kept->members[at],
                                       .shared = templates[at],
                                       .amounts = assignment.amounts,
                                       .gpus = assignment.gpus,
                                       .since = now,
                                       .kind = Tenancy::Kind::kClaim});
  }
  by_lane_[kept->lane].insert(kept->members.front());
  to_check_.insert(kept->members.front());
}

void Claims::Drop(JobId member) {
  const auto found = by_member_.find(member);
  if (found == by_member_.end()) return;
  const std::shared_ptr<Claim> claim = found->second;
  for (size_t at = 0; at < claim->members.size(); ++at) {
    by_member_.erase(claim->members[at]);
    cluster_.Vacate(*claim->assignments[at].node, claim->members[at]);
  }
  const auto of_lane = by_lane_.find(claim->lane);
  of_lane->second.erase(claim->members.front());
  if (of_lane->second.empty()) by_lane_.erase(of_lane);
  to_check_.erase(claim->members.front());
  awaiting_quota_.erase(claim->members.front());
  backlog_.Add(*claim->lane, claim->lane_key, 1);
  backlog_.Unpin(*claim->lane);
}

void Claims::DropOn(const NodeState& node) {
  while (node.claims > 0) {
    Drop(std::ranges::find(node.tenancies, Tenancy::Kind::kClaim, &Tenancy::kind)->id);
  }
}

void Claims::Recheck(const NodeState& node) {
  RecheckQuotas();
  for (const NodeState* sibling : node.Siblings()) {
    if (sibling->claims == 0) continue;
    for (const Tenancy& tenancy : sibling->tenancies) {
      if (!tenancy.HoldsNow()) to_check_.insert(by_member_.at(tenancy.id)->members.front());
    }
  }
}

const Claim* Claims::NextReady() {
  for (; !to_check_.empty(); to_check_.erase(to_check_.begin())) {
    Claim& claim = *by_member_.at(*to_check_.begin());
    const Readiness readiness = Check(claim);
    if (readiness == Readiness::kReady) return &claim;
    if (readiness == Readiness::kAwaitsQuota) awaiting_quota_.insert(claim.members.front());
  }
  return nullptr;
}

const Claim* Claims::FindMovable(Pool& pool, int32_t urgency, Time now,
                                 std::vector<Assignment>& assignments) {
  // The claims of a lane have the same shape and tenant, so only the first needs to be tried.
  std::vector<std::pair<JobId, PoolShape*>> candidates;
  for (const auto& [lane, firsts] : by_lane_) {
    for (const auto& pool_shape : lane->shape_state->in_pools) {
      if (pool_shape->pool == &pool && pool_shape->shape->lead().urgency >= urgency &&
          MayFit(*pool_shape, pool_shape->failure))
        candidates.emplace_back(*firsts.begin(), pool_shape.get());
    }
  }
  std::ranges::sort(candidates, {}, [](const auto& one) {
    return std::pair(-int64_t{one.second->shape->lead().urgency}, one.first);
  });
  for (const auto& [first, pool_shape] : candidates) {
    const Claim& claim = *by_member_.at(first);
    if (CanMove(claim, *pool_shape, now, assignments)) return &claim;
  }
  return nullptr;
}

// Searches as if the claim did not exist, so that a gang can keep some of its nodes, and no quota
// counts the job twice.
bool Claims::CanMove(const Claim& claim, PoolShape& pool_shape, Time now,
                     std::vector<Assignment>& assignments) {
  const auto count = [&](int sign) {
    for (size_t at = 0; at < claim.members.size(); ++at)
      cluster_.CountTentatively(*claim.assignments[at].node, claim.members[at], sign);
  };
  const Shape& shape = *pool_shape.shape;
  ShareNode& account = Tenants::AccountOf(*claim.lane->tenant, *pool_shape.pool);
  const PlacementTerms terms = PlacementTerms::Of(pool_shape, now, Prediction(), nullptr);
  count(-1);
  const bool may_start =
      FindNodes(cluster_, pool_shape, terms, assignments) &&
      !CheckQuotas(account, shape, SizeOf(assignments), /*has_reservation=*/false);
  count(1);
  return may_start;
}

// Counts the members as running, one by one, to see whether that exceeds a node or a quota, and
// then undoes it. It begins with the member that failed last time, which is likely to fail again.
Claims::Readiness Claims::Check(Claim& claim) {
  const size_t size = claim.members.size();
  const size_t first = claim.last_blocked;
  Readiness readiness = Readiness::kReady;
  size_t tried = 0;
  for (; tried < size && readiness == Readiness::kReady; ++tried) {
    claim.last_blocked = (first + tried) % size;
    NodeState& node = *claim.assignments[claim.last_blocked].node;
    const JobId member = claim.members[claim.last_blocked];
    cluster_.SetKind(node, member, Tenancy::Kind::kRun);
    if (node.own.now.IsOvercommitted() ||
        (node.machine != nullptr && node.machine->balance.now.IsOvercommitted())) {
      readiness = Readiness::kAwaitsResources;
    } else if (IsOverQuota(*node.Find(member))) {
      readiness = Readiness::kAwaitsQuota;
    }
  }
  while (tried-- > 0) {
    const size_t at = (first + tried) % size;
    cluster_.SetKind(*claim.assignments[at].node, claim.members[at], Tenancy::Kind::kClaim);
  }
  return readiness;
}

}  // namespace berth::scheduler
