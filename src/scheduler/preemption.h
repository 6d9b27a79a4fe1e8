// Finding room for a shape by taking it from others.
#pragma once

#include <vector>

#include "scheduler/victims.h"

namespace berth::scheduler {

// What is to be done for the first job of a lane.
struct Plan {
  Share* account = nullptr;
  Lane* lane = nullptr;
  Rank rank;
  std::vector<Seat> seats;  // One for each member, in the order of the shape's parts.
  // It starts once its room is free: when these have gone, and the runs that are already leaving.
  bool is_claim = false;
  std::vector<Victim> victims;
  std::optional<Offer> offer;  // For a demand that takes them, with one seat on its node.
  bool sheltered = false;
  stored::PreemptionKind made_room_by = stored::PREEMPTION_KIND_UNSPECIFIED;
};

struct Newcomer {
  Share& account;
  const Prospect& prospect;
  const Reservation* own = nullptr;
  bool in_turn = false;       // See QuotaAsk.
  bool with_victims = false;  // Without, it can only claim room that is already being freed.
};

// Fills in the plan's seats and victims if the newcomer can then start, and leaves the cluster as
// it was. Adds the nodes that it looked at to `visits`. It needs the pool's fair shares.
bool FindVictims(Cluster& cluster, const Newcomer& newcomer, Time now, Plan& plan, int64_t& visits);

// What these members get on their nodes.
Resources SizeOf(std::span<const Seat> seats);

// Calls `visit(Site&, JobId)` for the victim, or for each member of its gang.
template <class Visit>
void ForEachRun(const Victim& victim, Visit visit) {
  if (victim.occupant.gang == nullptr) return visit(*victim.site, victim.occupant.id);
  for (const auto& [id, site] : victim.occupant.gang->members) visit(*site, id);
}

}  // namespace berth::scheduler
