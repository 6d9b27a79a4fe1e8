#include "scheduler/demands.h"

#include <algorithm>

#include "base/limits.h"

namespace berth::scheduler {
namespace {

// Demands and grants have ids among those of jobs, with indexes that no array reaches.
constexpr uint32_t kFirstDemandIndex = uint32_t{1} << 31;
constexpr uint32_t kGrantIndex = UINT32_MAX;
static_assert(kFirstDemandIndex > limits::kArrayIndex);

JobId OccupantId(GrantId id) { return {id, kGrantIndex}; }

}  // namespace

DemandId Demands::Add(std::shared_ptr<const Template> shared, int64_t count, Wishes wishes,
                      uint64_t number, const std::optional<OfferTerms>& terms) {
  const DemandId id = ++last_demand_;
  for (auto* nodes : {&wishes.preferred, &wishes.avoided}) std::ranges::sort(*nodes);
  Shape shape = Shape::Of(shared->needs);
  shape.takes_offers = terms.has_value();
  Lane& lane = backlog_.LaneFor(*shared, shape, fmt::format("demand {}", id),
                                std::make_unique<Wishes>(std::move(wishes)));
  if (terms) lane.known->appetite = std::make_unique<Appetite>(Appetite{*terms, {}, last_grant_});
  ++lane.pins;
  const Rank rank = NewRank(id, number, shared->priority);
  Resize(demands_[id] = {std::move(shared), &lane, rank}, count);
  return id;
}

Rank Demands::NewRank(DemandId id, uint64_t number, int32_t priority) {
  const auto index =
      static_cast<uint32_t>(kFirstDemandIndex + ++last_rank_ % (kGrantIndex - kFirstDemandIndex));
  const Rank rank{number, index, priority};
  by_rank_[rank.id()] = id;
  return rank;
}

void Demands::Resize(Demand& demand, int64_t count) {
  Lane& lane = *demand.lane;
  if (lane.pins > 1) claims_.DropIf([&](const Claim& claim) { return claim.lane == &lane; });
  if (count > lane.count) backlog_.Add(lane, demand.rank, count - lane.count);
  if (count < lane.count) backlog_.Remove(lane, demand.rank, lane.count - count);
}

bool Demands::SetCount(DemandId id, int64_t count) {
  const auto found = demands_.find(id);
  if (found != demands_.end()) Resize(found->second, count);
  return found != demands_.end();
}

bool Demands::Remove(DemandId id) {
  if (!SetCount(id, 0)) return false;
  const Demand demand = demands_.extract(id).mapped();
  by_rank_.erase(demand.rank.id());
  backlog_.Unpin(*demand.lane);
  return true;
}

Appetite* Demands::FindAppetite(DemandId id) {
  const auto found = demands_.find(id);
  return found != demands_.end() ? found->second.lane->known->appetite.get() : nullptr;
}

bool Demands::SetDeclined(DemandId id, NodeId node, std::vector<OfferSize> sizes) {
  Appetite* appetite = FindAppetite(id);
  if (appetite == nullptr) return false;
  if (sizes.size() <= appetite->declined[node].size()) {
    appetite->woke_after = last_grant_;
    Cluster::Grow(cluster_.site(node));
  }
  appetite->declined[node] = std::move(sizes);
  if (appetite->declined[node].empty()) appetite->declined.erase(node);
  return true;
}

bool Demands::SetYields(DemandId id, bool yields) {
  Appetite* appetite = FindAppetite(id);
  if (appetite != nullptr) appetite->terms.yields = yields;
  return appetite != nullptr;
}

const Demands::Held* Demands::FindGrant(GrantId id) const {
  const auto found = grants_.find(id);
  return found == grants_.end() ? nullptr : &found->second;
}

bool Demands::Release(GrantId id) {
  const Held* held = FindGrant(id);
  if (held == nullptr) return false;
  Site& site = cluster_.site(held->grant.node);
  cluster_.Vacate(site, OccupantId(id));
  claims_.Recheck(site);
  grants_.erase(id);
  return true;
}

bool Demands::Yield(GrantId id) {
  const Held* held = FindGrant(id);
  if (held == nullptr || held->offered == nullptr) return false;
  Site& site = cluster_.site(held->grant.node);
  if (!std::exchange(held->offered->yields, true)) ++site.pool->yielding;
  site.pool->pauses.clear();
  Cluster::Grow(site);
  return true;
}

void Demands::CountStartsFrom(const Held& held, int64_t starts) {
  if (held.offered != nullptr)
    CountStarts(rate_, *cluster_.accounts().Find(held.shared->queue), starts);
}

void Demands::GrantNow(Lane& lane, Rank rank, const Seat& seat, Time now) {
  const DemandId demand = by_rank_.at(rank.id());
  backlog_.Remove(lane, rank, 1);
  Hand({{++last_grant_, demand, seat.site->id(), SizeOf({&seat, 1}), seat.gpus},
        demands_.at(demand).shared},
       seat.memory_bytes, now);
}

void Demands::GrantOffer(Lane& lane, Rank rank, const Offer& offer, uint64_t number, Time now) {
  for (const JobId other : offer.displaced) Revoke(other);
  const DemandId id = by_rank_.extract(rank.id()).mapped();
  Demand& demand = demands_.at(id);
  const int64_t count = lane.count;
  Resize(demand, 0);
  demand.rank = NewRank(id, number, rank.priority);
  Resize(demand, count);

  const auto& [shared, reserved] = offer.size;
  const Requirements& asked = *demand.shared->needs;
  const OfferTerms& terms = lane.known->appetite->terms;
  Hand({{++last_grant_, id, offer.site->id(), shared, offer.gpus, reserved, offer.spare_cpu_millis},
        std::make_shared<const Template>(*demand.shared,
                                         Requirements{.resources = shared,
                                                      .urgency = asked.urgency,
                                                      .reserved = reserved,
                                                      .class_name = asked.class_name}),
        std::make_unique<Offered>(
            Offered{terms.taker, CountedOf(shared, offer.site->capacity()), terms.yields})},
       shared.memory_bytes, now);
  // Work that has had its turn may want it.
  if (terms.yields) Cluster::Grow(*offer.site);
}

void Demands::Hand(Held held, int64_t memory_bytes, Time now) {
  const Grant& grant = held.grant;
  cluster_.Occupy(cluster_.site(grant.node), {.id = OccupantId(grant.id),
                                              .shared = held.shared.get(),
                                              .offered = held.offered.get(),
                                              .memory_bytes = memory_bytes,
                                              .gpus = grant.gpus,
                                              .since = now,
                                              .kind = Occupant::Kind::kGrant});
  changes_.push_back({grant});
  grants_[changes_.back().grant.id] = std::move(held);
}

void Demands::ClaimFor(Lane& lane, Rank rank, const Seat& seat, Time now) {
  const Template* shared = demands_.at(by_rank_.at(rank.id())).shared.get();
  claims_.Add({&lane, rank, {OccupantId(++last_grant_)}, {seat}}, {&shared, 1}, now);
}

void Demands::Revoke(JobId occupant) {
  changes_.push_back({grants_.at(occupant.number).grant, /*revoked=*/true});
  Release(occupant.number);
}

void Demands::RevokeCordonedOffers() {
  std::vector<GrantId> ids;
  for (const auto& [id, held] : grants_) {
    if (held.offered != nullptr && cluster_.accounts().Find(held.shared->queue)->cordoned)
      ids.push_back(id);
  }
  for (const GrantId id : ids) Revoke(OccupantId(id));
}

void Demands::RevokeOn(const Site& site) {
  while (site.grants > 0) {
    Revoke(std::ranges::find(site.occupants, Occupant::Kind::kGrant, &Occupant::kind)->id);
  }
}

void Demands::RemoveQueue(const std::string& queue) {
  const auto ids_in = [&](const auto& map) {
    std::vector<uint64_t> ids;
    for (const auto& [id, value] : map) {
      if (value.shared->queue == queue) ids.push_back(id);
    }
    return ids;
  };
  for (const DemandId id : ids_in(demands_)) Remove(id);
  for (const GrantId id : ids_in(grants_)) Revoke(OccupantId(id));
}

void Demands::Requeue(const std::string& queue) {
  for (auto& [id, demand] : demands_) {
    if (demand.shared->queue != queue) continue;
    Lane& old = *demand.lane;
    claims_.DropIf([&](const Claim& claim) { return claim.lane == &old; });
    const int64_t count = old.count;
    Resize(demand, 0);
    demand.lane = &backlog_.LaneFor(*demand.shared, old.known->shape, old.known->key);
    ++demand.lane->pins;
    backlog_.Unpin(old);
    Resize(demand, count);
  }
}

}  // namespace berth::scheduler
