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
                      uint64_t number) {
  const DemandId id = ++last_demand_;
  for (auto* nodes : {&wishes.preferred, &wishes.avoided}) std::ranges::sort(*nodes);
  Lane& lane = backlog_.LaneFor(*shared, Shape::Of(shared->needs), fmt::format("demand {}", id),
                                std::make_unique<Wishes>(std::move(wishes)));
  ++lane.pins;
  const auto index =
      static_cast<uint32_t>(kFirstDemandIndex + id % (kGrantIndex - kFirstDemandIndex));
  const Rank rank{number, index, shared->priority};
  by_rank_[rank.id()] = id;
  Resize(demands_[id] = {std::move(shared), &lane, rank}, count);
  return id;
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

void Demands::GrantNow(Lane& lane, Rank rank, const Seat& seat, Time now) {
  const DemandId demand = by_rank_.at(rank.id());
  const Grant grant{++last_grant_, demand, seat.site->id(), SizeOf({&seat, 1}), seat.gpus};
  const Held& held = grants_[grant.id] = {grant, demands_.at(demand).shared};
  backlog_.Remove(lane, rank, 1);
  cluster_.Occupy(*seat.site, {.id = OccupantId(grant.id),
                               .shared = held.shared.get(),
                               .memory_bytes = seat.memory_bytes,
                               .gpus = seat.gpus,
                               .since = now,
                               .kind = Occupant::Kind::kGrant});
  changes_.push_back({grant});
}

void Demands::ClaimFor(Lane& lane, Rank rank, const Seat& seat, Time now) {
  const Template* shared = demands_.at(by_rank_.at(rank.id())).shared.get();
  claims_.Add({&lane, rank, {OccupantId(++last_grant_)}, {seat}}, {&shared, 1}, now);
}

void Demands::Revoke(JobId occupant) {
  changes_.push_back({grants_.at(occupant.number).grant, /*revoked=*/true});
  Release(occupant.number);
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
