#include "scheduler/backlog/demands.h"

#include <algorithm>

#include "base/limits.h"
#include "scheduler/feasibility/quota.h"

namespace berth::scheduler {
namespace {

// Lanes and tenancies identify everything by JobId. Demands and grants get ids with indexes that no
// array can reach, so they never collide with jobs.
constexpr uint32_t kFirstDemandIndex = uint32_t{1} << 31;
constexpr uint32_t kGrantIndex = UINT32_MAX;
static_assert(kFirstDemandIndex > limits::kArrayIndex);

JobId TenancyId(GrantId id) { return {id, kGrantIndex}; }

}  // namespace

DemandId Demands::Add(std::shared_ptr<const Template> shared, int64_t count,
                      NodePreferences preferences, uint64_t number,
                      const std::optional<OfferTerms>& terms) {
  const DemandId id = ++last_demand_;
  for (auto* nodes : {&preferences.preferred, &preferences.avoided}) std::ranges::sort(*nodes);
  Shape shape = Shape::Of(shared->needs);
  shape.takes_offers = terms.has_value();
  Lane& lane = backlog_.LaneForDemand(*shared, shape, fmt::format("demand {}", id),
                                      std::make_unique<NodePreferences>(std::move(preferences)));
  if (terms)
    lane.shape_state->offer_state =
        std::make_unique<OfferState>(OfferState{*terms, {}, last_grant_});
  ++lane.pins;
  const LaneKey lane_key = NewLaneKey(id, number, shared->priority);
  Resize(demands_[id] = {std::move(shared), &lane, lane_key}, count);
  return id;
}

LaneKey Demands::NewLaneKey(DemandId id, uint64_t number, int32_t priority) {
  const auto index = static_cast<uint32_t>(kFirstDemandIndex +
                                           ++last_lane_key_ % (kGrantIndex - kFirstDemandIndex));
  const LaneKey lane_key{number, index, priority};
  by_lane_key_[lane_key.id()] = id;
  return lane_key;
}

void Demands::Resize(Demand& demand, int64_t count) {
  Lane& lane = *demand.lane;
  // The demand itself holds one pin, and each of its claims another.
  if (lane.pins > 1) claims_.DropIf([&](const Claim& claim) { return claim.lane == &lane; });
  if (count > lane.count) backlog_.Add(lane, demand.lane_key, count - lane.count);
  if (count < lane.count) backlog_.Remove(lane, demand.lane_key, lane.count - count);
}

bool Demands::SetCount(DemandId id, int64_t count) {
  const auto found = demands_.find(id);
  if (found != demands_.end()) Resize(found->second, count);
  return found != demands_.end();
}

bool Demands::Remove(DemandId id) {
  if (!SetCount(id, 0)) return false;
  const Demand demand = demands_.extract(id).mapped();
  by_lane_key_.erase(demand.lane_key.id());
  backlog_.Unpin(*demand.lane);
  return true;
}

OfferState* Demands::FindOfferState(DemandId id) {
  const auto found = demands_.find(id);
  return found != demands_.end() ? found->second.lane->shape_state->offer_state.get() : nullptr;
}

bool Demands::SetDeclined(DemandId id, NodeId node, std::vector<OfferSize> sizes) {
  OfferState* offer_state = FindOfferState(id);
  if (offer_state == nullptr) return false;
  // Unless the list has grown, some size may no longer be declined, so the node is tried again.
  if (sizes.size() <= offer_state->declined[node].size()) {
    offer_state->last_displaceable = last_grant_;
    Cluster::NoteFreed(cluster_.node(node));
  }
  offer_state->declined[node] = std::move(sizes);
  if (offer_state->declined[node].empty()) offer_state->declined.erase(node);
  return true;
}

bool Demands::SetYields(DemandId id, bool yields) {
  OfferState* offer_state = FindOfferState(id);
  if (offer_state != nullptr) offer_state->terms.yields = yields;
  return offer_state != nullptr;
}

const Demands::GrantState* Demands::FindGrant(GrantId id) const {
  const auto found = grants_.find(id);
  return found == grants_.end() ? nullptr : &found->second;
}

bool Demands::Release(GrantId id) {
  const GrantState* state = FindGrant(id);
  if (state == nullptr) return false;
  NodeState& node = cluster_.node(state->grant.node);
  cluster_.Vacate(node, TenancyId(id));
  claims_.Recheck(node);
  grants_.erase(id);
  return true;
}

bool Demands::Yield(GrantId id) {
  const GrantState* state = FindGrant(id);
  if (state == nullptr || state->offer == nullptr) return false;
  NodeState& node = cluster_.node(state->grant.node);
  if (!std::exchange(state->offer->yields, true)) ++node.pool->yielding;
  node.pool->preemption_backoffs.clear();
  Cluster::NoteFreed(node);
  return true;
}

void Demands::CountStartsFrom(const GrantState& state, int64_t starts) {
  if (state.offer != nullptr)
    CountStarts(rate_, *cluster_.tenants().Find(state.shared->queue), starts);
}

int64_t Demands::JobsAllowed(const GrantState& state, int64_t grants) {
  const Tenancy& tenancy = *cluster_.node(state.grant.node).Find(TenancyId(state.grant.id));
  const int64_t left = JobsLeft(*tenancy.account, tenancy.needs());
  // Each grant counts as a job already. One that was made before a limit was lowered stays valid.
  return left == INT64_MAX ? left : grants + std::max<int64_t>(left, 0);
}

void Demands::GrantNow(Lane& lane, LaneKey lane_key, const Assignment& assignment, Time now) {
  const DemandId demand = by_lane_key_.at(lane_key.id());
  backlog_.Remove(lane, lane_key, 1);
  AddGrant(
      {{++last_grant_, demand, assignment.node->id(), SizeOf({&assignment, 1}), assignment.gpus},
       demands_.at(demand).shared},
      now);
}

void Demands::GrantOffer(Lane& lane, LaneKey lane_key, const Offer& offer, uint64_t number,
                         Time now) {
  for (const JobId other : offer.displaced) Revoke(other);
  const DemandId id = by_lane_key_.extract(lane_key.id()).mapped();
  Demand& demand = demands_.at(id);
  const int64_t count = lane.count;
  Resize(demand, 0);
  demand.lane_key = NewLaneKey(id, number, lane_key.priority);
  Resize(demand, count);

  const auto& [shared, reserved] = offer.size;
  const Requirements& asked = *demand.shared->needs;
  const OfferTerms& terms = lane.shape_state->offer_state->terms;
  AddGrant(
      {{++last_grant_, id, offer.node->id(), shared, offer.gpus, reserved, offer.spare_cpu_millis},
       std::make_shared<const Template>(*demand.shared,
                                        Requirements{.resources = shared,
                                                     .urgency = asked.urgency,
                                                     .reserved = reserved,
                                                     .class_name = asked.class_name}),
       std::make_unique<OfferInfo>(
           OfferInfo{terms.taker, CountedOf(shared, offer.node->capacity()), terms.yields})},
      now);
  // Jobs that did not fit earlier may take over a yielding offer, so they must be tried again.
  if (terms.yields) Cluster::NoteFreed(*offer.node);
}

void Demands::AddGrant(GrantState state, Time now) {
  const Grant& grant = state.grant;
  cluster_.Occupy(cluster_.node(grant.node), {.id = TenancyId(grant.id),
                                              .shared = state.shared.get(),
                                              .offer = state.offer.get(),
                                              .amounts = grant.resources.WithoutNamed(),
                                              .gpus = grant.gpus,
                                              .since = now,
                                              .kind = Tenancy::Kind::kGrant});
  changes_.push_back({grant});
  grants_[changes_.back().grant.id] = std::move(state);
}

void Demands::ClaimFor(Lane& lane, LaneKey lane_key, const Assignment& assignment, Time now) {
  const Template* shared = demands_.at(by_lane_key_.at(lane_key.id())).shared.get();
  claims_.Add({&lane, lane_key, {TenancyId(++last_grant_)}, {assignment}}, {&shared, 1}, now);
}

void Demands::Revoke(JobId tenancy) {
  changes_.push_back({grants_.at(tenancy.number).grant, /*revoked=*/true});
  Release(tenancy.number);
}

void Demands::RevokeCordonedOffers() {
  std::vector<GrantId> ids;
  for (const auto& [id, state] : grants_) {
    if (state.offer != nullptr && cluster_.tenants().Find(state.shared->queue)->cordoned)
      ids.push_back(id);
  }
  for (const GrantId id : ids) Revoke(TenancyId(id));
}

void Demands::RevokeOn(const NodeState& node) {
  while (node.grants > 0) {
    Revoke(std::ranges::find(node.tenancies, Tenancy::Kind::kGrant, &Tenancy::kind)->id);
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
  for (const GrantId id : ids_in(grants_)) Revoke(TenancyId(id));
}

void Demands::Requeue(const std::string& queue) {
  for (auto& [id, demand] : demands_) {
    if (demand.shared->queue != queue) continue;
    Lane& old = *demand.lane;
    claims_.DropIf([&](const Claim& claim) { return claim.lane == &old; });
    const int64_t count = old.count;
    Resize(demand, 0);
    demand.lane =
        &backlog_.LaneForDemand(*demand.shared, old.shape_state->shape, old.shape_state->key);
    ++demand.lane->pins;
    backlog_.Unpin(old);
    Resize(demand, count);
  }
}

}  // namespace berth::scheduler
