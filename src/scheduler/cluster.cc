#include "scheduler/cluster.h"

#include <algorithm>

#include "scheduler/quotas.h"

namespace berth::scheduler {
namespace {

void TakeRoom(Room& now, Room& later, const Occupant& occupant, int sign) {
  if (occupant.HoldsNow()) now.Add(occupant.portion(), occupant.gpus, -sign);
  if (occupant.HoldsLater()) later.Add(occupant.portion(), occupant.gpus, -sign);
}

// Counts an occupant in all that belongs to the node's pool.
void CountInPool(Site& site, const Occupant& occupant, int sign) {
  Pool& pool = *site.pool;
  Charge(occupant, site, sign);
  pool.evicted += occupant.evicted ? sign : 0;
  if (occupant.End() == Time::max()) return;
  if (sign > 0) {
    pool.endings.emplace(occupant.End(), occupant.id, &site);
  } else {
    pool.endings.erase({occupant.End(), occupant.id, &site});
  }
}

}  // namespace

Pool& Cluster::PoolNamed(const std::string& name) {
  const auto [entry, is_new] = pools_.try_emplace(name);
  Pool& pool = entry->second;
  if (is_new) {
    pool.name = name;
    pool.index = pools_.size() - 1;
    pool.floating = policy_.FloatingIn(name);
    pool.root.pool = &pool;
    SetQuotas(pool.root);
  }
  return pool;
}

void Cluster::Describe(const Node& node) {
  if (node.id() == sites_.size()) {
    sites_.push_back(std::make_unique<Site>());
  } else {
    Leave(site(node.id()));
  }
  Site& described = site(node.id());
  described.node = node.id();
  described.has_gpus = node.capacity().gpu_millis > 0;
  described.described = node.described;
  Join(described);
}

void Cluster::Leave(Site& site) {
  if (site.hold != nullptr) Release(*site.hold->reservation);
  for (const Occupant& occupant : site.occupants) CountInPool(site, occupant, -1);
  filters_.Remove(site);
  Pool& pool = *site.pool;
  pool.room.Remove(site);
  pool.capacity.Add(std::exchange(site.counted, {}), -1);
  pool.changed = true;
  ++pool.layout;
  pool.Disturb();
  if (Machine* machine = std::exchange(site.machine, nullptr)) {
    std::erase(machine->sites, &site);
    if (!machine->sites.empty()) Remeasure(*machine->sites.front());
  }
}

void Cluster::Join(Site& site) {
  site.pool = &PoolNamed(site.described->pool);
  site.pool->room.Add(site);
  filters_.Add(site);
  for (Occupant& occupant : site.occupants) {
    occupant.account = &Accounts::AccountOf(accounts_.PartyOf(*occupant.shared), *site.pool);
    CountInPool(site, occupant, 1);
  }
  if (!site.spec().machine().empty()) {
    site.machine = &machines_[site.spec().machine()];
    site.machine->sites.push_back(&site);
  }
  Remeasure(site);
}

// Works out the rooms of a node and its siblings from their capacities.
void Cluster::Remeasure(Site& site) {
  Resources largest;
  for (Site* sibling : site.Siblings()) {
    largest.RaiseTo(sibling->capacity());
    sibling->now = sibling->later = Room::Of(*sibling->described);
  }
  Machine* machine = site.machine;
  if (machine != nullptr) machine->now = machine->later = Room::Of(largest);
  for (Site* sibling : site.Siblings()) {
    for (const Occupant& occupant : sibling->occupants) {
      TakeRoom(sibling->now, sibling->later, occupant, 1);
      if (machine != nullptr) TakeRoom(machine->now, machine->later, occupant, 1);
    }
    sibling->overdrawn = sibling->now.IsOverdrawn();
  }
  CountCapacity(site);
}

// Nodes of one machine bring their pool no more than the machine has. A node that is away counts
// while its runs do, or their queues would seem to be above their shares.
void Cluster::CountCapacity(Site& site) {
  std::map<size_t, Resources> so_far;
  for (Site* sibling : site.Siblings()) {
    Pool& pool = *sibling->pool;
    Resources& machine = so_far[pool.index];
    const Resources before = machine;
    if (sibling->ready || !sibling->occupants.empty()) machine.RaiseTo(sibling->capacity());
    pool.capacity.Add(sibling->counted, -1);
    sibling->counted = machine;
    sibling->counted.Add(before, -1);
    pool.capacity.Add(sibling->counted);
    pool.changed = true;
    ++pool.layout;
  }
  Refresh(site);
  Grow(site);
}

void Cluster::SetAvailability(Site& site, bool ready, bool cordoned) {
  if (site.ready == ready && site.cordoned == cordoned) return;
  site.ready = ready;
  site.cordoned = cordoned;
  if (site.hold != nullptr && !site.IsUsable()) Release(*site.hold->reservation);
  CountCapacity(site);
}

void Cluster::Count(Site& site, const Occupant& occupant, int sign) {
  TakeRoom(site.now, site.later, occupant, sign);
  if (site.machine != nullptr) TakeRoom(site.machine->now, site.machine->later, occupant, sign);
  site.leaving += occupant.HoldsLater() ? 0 : sign;
  site.claims += occupant.HoldsNow() ? 0 : sign;
  site.grants += occupant.kind == Occupant::Kind::kGrant ? sign : 0;
  site.timed += occupant.End() == Time::max() ? 0 : sign;
  CountInPool(site, occupant, sign);
}

void Cluster::Occupy(Site& site, Occupant occupant, const std::string& gang) {
  occupant.account = &Accounts::AccountOf(accounts_.PartyOf(*occupant.shared), *site.pool);
  if (!gang.empty()) {
    occupant.gang = &gangs_[gang];
    occupant.gang->members[occupant.id] = &site;
  }
  site.occupants.push_back(occupant);
  Count(site, occupant, 1);
  // Recovery finds runs on nodes that have shrunk since.
  if (!site.ready) site.overdrawn = site.now.IsOverdrawn();
  if (!site.ready && site.occupants.size() == 1) CountCapacity(site);
  Refresh(site);
  site.pool->Disturb();
}

void Cluster::Vacate(Site& site, JobId id, const std::string& gang) {
  Occupant& place = *site.Find(id);
  const Occupant occupant = std::exchange(place, site.occupants.back());
  site.occupants.pop_back();
  Count(site, occupant, -1);
  if (occupant.gang != nullptr) {
    occupant.gang->members.erase(id);
    if (occupant.gang->members.empty()) gangs_.erase(gang);
  }
  if (!site.ready && site.occupants.empty()) CountCapacity(site);
  if (site.overdrawn && !site.now.IsOverdrawn()) {
    site.overdrawn = false;
    ++site.pool->layout;
  }
  Refresh(site);
  Grow(site);
}

void Cluster::SetKind(Site& site, JobId id, Occupant::Kind kind) {
  Occupant& occupant = *site.Find(id);
  Count(site, occupant, -1);
  occupant.kind = kind;
  Count(site, occupant, 1);
  Refresh(site);
}

void Cluster::Amend(Site& site, JobId id, const Template& shared) {
  Occupant& occupant = *site.Find(id);
  Count(site, occupant, -1);
  occupant.shared = &shared;
  Count(site, occupant, 1);
  Refresh(site);
  // It may end later now, so reservations are planned again.
  Grow(site);
}

void Cluster::MarkLeaving(Site& site, JobId id, bool evicted) {
  SetKind(site, id, Occupant::Kind::kLeaving);
  if (evicted && !std::exchange(site.Find(id)->evicted, true)) ++site.pool->evicted;
  // Claims and holds may now count on this room, and let go of other.
  Grow(site);
}

void Cluster::Pencil(const Seat& seat, bool at_once, int sign) {
  Site& site = *seat.site;
  const auto add = [&](Room& now, Room& later) {
    if (at_once) now.Add(seat.portion(), seat.gpus, sign);
    later.Add(seat.portion(), seat.gpus, sign);
  };
  add(site.now, site.later);
  if (site.machine != nullptr) add(site.machine->now, site.machine->later);
  if (!at_once) site.claims -= sign;
  Refresh(site);
}

void Cluster::CountOnTrial(Site& site, JobId id, int sign) {
  Count(site, *site.Find(id), sign);
  Refresh(site);
}

void Cluster::Recount(const KnownQueue& queue) {
  for (const auto& site : sites_) {
    const size_t pool = site->pool->index;
    Share* share = pool < queue.shares.size() ? queue.shares[pool] : nullptr;
    for (Occupant& occupant : site->occupants) {
      if (share == nullptr || !occupant.account->IsUnder(*share)) continue;
      ChargeQuotas(occupant, *share, 1);
      Charge(occupant, *site, -1);
      occupant.account = &Accounts::AccountOf(accounts_.PartyOf(*occupant.shared), *site->pool);
      Charge(occupant, *site, 1);
    }
  }
}

void Cluster::SetHold(Site& site, std::unique_ptr<Hold> hold) {
  const Hold* old = site.hold.get();
  const bool looser =
      old != nullptr &&
      (hold == nullptr || hold->time > old->time || hold->room.amounts != old->room.amounts ||
       hold->room.gpus != old->room.gpus || hold->room.slots != old->room.slots);
  // With a time in place of none, the runs that end by then count towards it.
  const bool timed_now =
      old != nullptr && hold != nullptr && old->time == Time::max() && hold->time != Time::max();
  if (old != nullptr && !looser && hold->time == old->time) return;
  if (hold == nullptr) {
    for (Occupant& occupant : site.occupants) occupant.borrower = false;
  }
  site.hold = std::move(hold);
  site.pool->changed = true;
  Refresh(site);
  if (looser || timed_now) Grow(site);
}

void Cluster::Release(Reservation& reservation) {
  for (Site* site : reservation.sites) SetHold(*site, nullptr);
  Pool& pool = *reservation.account->pool;
  reservation.account->reservation = nullptr;
  pool.released_at = pool.Tick();
  pool.changed = true;
  std::erase_if(pool.reservations, [&](const auto& one) { return one.get() == &reservation; });
}

void Cluster::Refresh(Site& site) {
  for (Site* sibling : site.Siblings()) {
    sibling->Refresh();
    sibling->pool->room.Update(*sibling);
    if (sibling->narrowed != nullptr || sibling->grants > 0 || sibling->published) {
      sibling->pool->changed_sites.insert(sibling->id());
    }
  }
}

void Cluster::Grow(Site& site) {
  for (Site* sibling : site.Siblings()) {
    sibling->pool->room.NoteGrowth(*sibling);
    sibling->pool->Disturb();
  }
}

}  // namespace berth::scheduler
