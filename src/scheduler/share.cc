#include "scheduler/share.h"

#include <algorithm>

#include "scheduler/accounts.h"
#include "scheduler/pool.h"

namespace berth::scheduler {
namespace {

void SumUsable(Share& share) {
  const Pool& pool = *share.pool;
  const bool cordoned = share.queue != nullptr && share.queue->cordoned;
  share.usable =
      UsableShare(share.used, cordoned ? Wanted() : share.wanted, share.quotas, pool.capacity);
  double below = 0;
  for (const auto& child : share.children) {
    SumUsable(*child);
    below += child->usable;
  }
  if (share.kind == ShareKind::kQueue) share.usable = std::min(share.usable, below);
}

void Divide(Share& share, double protected_fraction, std::vector<Claimant>& claimants) {
  claimants.clear();
  for (const auto& child : share.children) {
    child->fair = 0;
    if (child->usable > 0) claimants.push_back({child->weight, child->usable, &child->fair});
  }
  DivideShare(share.fair, claimants);
  share.exposed.clear();
  share.granted_level = 0;
  for (const auto& child : share.children) {
    if (child->grants > 0) share.granted_level = std::max(share.granted_level, child->Level());
    if (child->preemptible > 0 &&
        IsExposed(child->DominantShare(), child->fair, protected_fraction)) {
      share.exposed.emplace_back(child->Level(), child.get());
    }
    if (!child->children.empty()) Divide(*child, protected_fraction, claimants);
  }
  std::ranges::sort(share.exposed, std::greater(), [](const auto& entry) { return entry.first; });
}

}  // namespace

VictimOrder VictimOrder::Of(const Occupant& occupant) {
  const bool is_grant = occupant.kind == Occupant::Kind::kGrant;
  return {is_grant ? kGrantTier : occupant.needs().urgency, occupant.since, occupant.id};
}

double Share::DominantShare() const { return berth::DominantShare(used, pool->capacity); }

double Share::LevelWith(const Resources& more) const {
  Resources sum = used;
  sum.Add(more);
  return berth::DominantShare(sum, pool->capacity) / weight;
}

bool Share::IsUnder(const Share& ancestor) const {
  const Share* share = this;
  while (share->depth > ancestor.depth) share = share->parent;
  return share == &ancestor;
}

void MarkChanged(Share& share) {
  if (!std::exchange(share.unpublished, true)) share.pool->changed_shares.push_back(&share);
}

void ChargeQuotas(const Occupant& occupant, Share& share, int sign) {
  for (Quota& quota : share.quotas) {
    const int64_t taken = quota.Taken(occupant.needs(), occupant.Size(), occupant.needs().floating);
    if (occupant.HoldsNow()) quota.used_now += sign * taken;
    if (occupant.HoldsLater()) quota.used_later += sign * taken;
    if (sign < 0 && taken > 0) share.eased_at = share.pool->Tick();
  }
}

void Charge(const Occupant& occupant, Site& site, int sign) {
  const Requirements& needs = occupant.needs();
  const bool is_grant = occupant.kind == Occupant::Kind::kGrant;
  const bool is_preemptible = occupant.kind == Occupant::Kind::kRun && needs.preemptible;
  Share& account = *occupant.account;
  for (Share* share = &account; share != nullptr; share = share->parent) {
    if (occupant.HoldsLater() && occupant.offered != nullptr) {
      share->used.Add(occupant.offered->counted, sign);
    } else if (occupant.HoldsLater()) {
      share->used.Add(needs.resources, sign);
      share->used.memory_bytes += sign * (occupant.memory_bytes - needs.resources.memory_bytes);
    }
    share->preemptible += is_preemptible ? sign : 0;
    share->grants += is_grant ? sign : 0;
    ChargeQuotas(occupant, *share, sign);
    MarkChanged(*share);
  }
  if (!is_grant && !is_preemptible) return;
  if (sign > 0) {
    account.victims.emplace_hint(account.victims.begin(), VictimOrder::Of(occupant), &site);
  } else {
    account.victims.erase(VictimOrder::Of(occupant));
  }
  if (occupant.offered != nullptr && occupant.offered->yields) account.pool->yielding += sign;
  account.pool->victim_urgencies.Add(needs.urgency, sign);
  if (occupant.gang != nullptr) occupant.gang->total.Add(occupant.Size(), sign);
}

void AddWanted(Share& account, const Shape& shape, int64_t times) {
  for (Share* share = &account; share != nullptr; share = share->parent) {
    if (shape.takes_offers) share->wanted.AddBoundless(times);
    share->wanted.Add(shape.total, times);
    MarkChanged(*share);
  }
}

bool IsExposed(double dominant_share, double fair, double protected_fraction) {
  constexpr double kRounding = 1e-9;
  return dominant_share > protected_fraction * fair * (1 + kRounding);
}

void UpdateFairShares(Pool& pool, double protected_fraction) {
  for (const auto& queue : pool.root.children) SumUsable(*queue);
  pool.root.fair = 1;
  std::vector<Claimant> claimants;
  Divide(pool.root, protected_fraction, claimants);
}

}  // namespace berth::scheduler
