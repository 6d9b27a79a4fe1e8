#include "scheduler/victims.h"

#include <algorithm>

namespace berth::scheduler {
namespace {

// Levels this close count as equal. Jobs that end all the time even out so small a gap for free.
constexpr double kTolerance = 1.02;
constexpr double kRounding = 1 + 1e-9;
// What starting again costs, so that of runs that have just begun the smallest goes.
constexpr std::chrono::seconds kRestartCost(60);

Resources SizeOf(const Occupant& occupant) {
  if (occupant.offered != nullptr) return occupant.offered->counted;
  return occupant.gang != nullptr ? occupant.gang->total : occupant.Size();
}

double SlackOf(const Share& account) {
  const double share = account.DominantShare();
  return share > account.fair * kRounding ? account.fair / share : 1;
}

double ShareWithout(const Share& share, std::span<const Victim> chosen) {
  Resources used = share.used;
  for (const Victim& victim : chosen) {
    if (victim.occupant.account->IsUnder(share)) used.Add(SizeOf(victim.occupant), -1);
  }
  return DominantShare(used, share.pool->capacity);
}

// Gives (1) or takes back (-1) what a victim has of this node's machine.
void Free(const Victim& victim, const Site& site, int sign, Room& room) {
  const Occupant& one = victim.occupant;
  if (one.gang == nullptr) return room.Add(one.portion(), one.gpus, sign);
  for (const Site* sibling : site.Siblings()) {
    for (const Occupant& member : sibling->occupants) {
      if (member.gang == one.gang && member.HoldsLater())
        room.Add(member.portion(), member.gpus, sign);
    }
  }
}

// Whether the victim has any of what the room lacks.
bool Helps(const Occupant& occupant, const Portion& portion, const Room& room) {
  const Resources& asked = portion.resources;
  const Resources& has = occupant.needs().resources;
  if (occupant.gang != nullptr || room.slots <= 0 || asked.cpu_millis > room.amounts.cpu_millis ||
      portion.memory_bytes > room.amounts.memory_bytes) {
    return true;
  }
  const Resources gpus{.gpu_millis = asked.gpu_millis};
  return (has.gpu_millis > 0 && !room.Fits({gpus, 0})) ||
         std::ranges::any_of(asked.named, [&](const auto& entry) {
           return entry.second > room.amounts.Amount(entry.first) && has.Amount(entry.first) > 0;
         });
}

Victim::Loss LossOf(std::span<const Victim> victims) {
  Victim::Loss loss;
  for (const Victim& victim : victims) loss.Add(victim.loss);
  return loss;
}

}  // namespace

void Victim::Loss::Add(const Loss& other) {
  tier = std::max(tier, other.tier);
  slack = std::max(slack, other.slack);
  work += other.work;
}

bool MayHaveVictims(const Share& account, int32_t urgency, const Shape* shape) {
  if (account.pool->yielding > 0) return true;
  const int32_t least = account.pool->victim_urgencies.least();
  if (least != urgency || account.pool->victim_urgencies.empty()) return least < urgency;
  for (const Share* share = &account; share->parent != nullptr; share = share->parent) {
    const Share& parent = *share->parent;
    const double exposed = parent.exposed.empty() ? 0 : parent.exposed.front().first;
    if (parent.granted_level == 0 && exposed == 0) continue;
    const double level = share->Level();
    if (parent.granted_level > level * kRounding) return true;
    if (exposed > level * kTolerance &&
        (shape == nullptr || exposed > share->LevelWith(shape->total) * kRounding)) {
      return true;
    }
  }
  return false;
}

Victims::Victims(const Share& account, const Prospect& prospect, const Access& access,
                 double protected_fraction, Time now)
    : account_(account),
      shape_(*prospect.shape),
      size_(prospect.most),
      is_demand_(prospect.known->wishes != nullptr),
      access_(access),
      protected_fraction_(protected_fraction),
      now_(now) {}

bool Victims::IsFair(const Share& account, bool is_grant, std::span<const Victim> chosen) const {
  if (account.pool != account_.pool || &account == &account_) return false;
  const Share* ours = &account_;
  const Share* theirs = &account;
  for (;; theirs = theirs->parent) {
    while (ours->depth > theirs->depth) ours = ours->parent;
    const double share = ShareWithout(*theirs, chosen);
    if (!is_grant && !IsExposed(share, theirs->fair, protected_fraction_)) return false;
    if (ours->parent != theirs->parent) continue;

    const double level = share / theirs->weight;
    // Nothing can take the room back from such a job, so it cannot go to and fro.
    if (is_grant && !is_demand_ && !shape_.lead().preemptible) {
      return level > ours->Level() * kRounding;
    }
    return level > ours->LevelWith(size_) * kRounding &&
           (is_grant || level > ours->Level() * kTolerance);
  }
}

std::optional<Victim> Victims::Consider(Site& site, const Occupant& occupant,
                                        std::span<const Victim> chosen) const {
  const bool is_grant = occupant.kind == Occupant::Kind::kGrant;
  const Requirements& needs = occupant.needs();
  if (!is_grant && (occupant.kind != Occupant::Kind::kRun || !needs.preemptible))
    return std::nullopt;

  Grounds grounds = Grounds::kFairShare;
  if (occupant.offered != nullptr && occupant.offered->yields)
    return Victim{&site, occupant, grounds};
  if (occupant.borrower && site.hold->reservation == access_.own) {
    grounds = Grounds::kBorrowed;
  } else if (needs.urgency < access_.urgency) {
    grounds = Grounds::kUrgency;
  } else if (needs.urgency > access_.urgency || occupant.sheltered ||
             !IsFair(*occupant.account, is_grant, chosen)) {
    return std::nullopt;
  }
  Victim victim{&site, occupant, grounds};
  if (is_grant) return victim;
  const std::chrono::duration<double> lost = now_ - occupant.since + kRestartCost;
  victim.loss = {grounds == Grounds::kBorrowed ? VictimOrder::kGrantTier + 1 : needs.urgency,
                 SlackOf(*occupant.account),
                 lost.count() * DominantShare(SizeOf(occupant), site.pool->capacity)};
  return victim;
}

std::optional<std::vector<Victim>> Victims::On(Site& site, const Requirements& needs) const {
  const Portion portion = site.PortionOf(needs);
  const bool with_reserved = access_.MayUse(site);
  Room room = site.Later(with_reserved);
  if (room.Fits(portion)) return std::vector<Victim>();

  std::vector<Victim> all;
  for (Site* sibling : site.Siblings()) {
    for (const Occupant& occupant : sibling->occupants) {
      // Its room is already promised to the reservation.
      if (!with_reserved && sibling->Returns(occupant)) continue;
      const auto same_gang = [&](const Victim& other) {
        return other.occupant.gang == occupant.gang;
      };
      if (occupant.gang != nullptr && std::ranges::any_of(all, same_gang)) continue;
      if (const auto victim = Consider(*sibling, occupant, {})) all.push_back(*victim);
    }
  }
  std::ranges::sort(all, [](const Victim& a, const Victim& b) {
    return std::tie(a.loss, b.occupant.id) < std::tie(b.loss, a.occupant.id);
  });

  // One victim alone can lose less than the several that come first, or be allowed where they
  // together are not.
  const auto single = std::ranges::find_if(all, [&](const Victim& victim) {
    Free(victim, site, 1, room);
    const bool enough = room.Fits(portion);
    Free(victim, site, -1, room);
    return enough;
  });

  std::vector<Victim> chosen;
  for (auto next = all.begin(); next != single && !room.Fits(portion); ++next) {
    if (!Helps(next->occupant, portion, room)) continue;
    if (!chosen.empty() && !Consider(*next->site, next->occupant, chosen)) continue;
    chosen.push_back(*next);
    Free(*next, site, 1, room);
  }
  const bool enough = room.Fits(portion);
  for (size_t at = chosen.size(); enough && at-- > 0;) {
    Free(chosen[at], site, -1, room);
    if (room.Fits(portion)) {
      chosen.erase(chosen.begin() + at);
    } else {
      Free(chosen[at], site, 1, room);
    }
  }
  if (single != all.end() && (!enough || single->loss <= LossOf(chosen)))
    return std::vector{*single};
  return enough ? std::optional(std::move(chosen)) : std::nullopt;
}

void Victims::AddGroups(const Share& share, std::vector<Group>& groups) const {
  if (share.preemptible == 0 && share.grants == 0) return;
  if (share.grants > 0 || share.pool->victim_urgencies.least() < access_.urgency) {
    for (const auto& child : share.children) AddGroups(*child, groups);
  } else {
    // Only fairness can be grounds, so most of the tree can be passed over.
    const Share* ours = &account_;
    while (ours != nullptr && ours->parent != &share) ours = ours->parent;
    const double floor = ours != nullptr ? ours->Level() * kTolerance : 0;
    if (ours != nullptr) AddGroups(*ours, groups);
    for (const auto& [level, child] : share.exposed) {
      if (level <= floor) break;
      if (child != ours) AddGroups(*child, groups);
    }
  }
  for (auto next = share.victims.begin(); next != share.victims.end();) {
    const int64_t tier = next->first.tier;
    const bool is_grant = tier == VictimOrder::kGrantTier;
    if (tier > access_.urgency) break;
    if (tier < access_.urgency || IsFair(share, /*is_grant=*/false, {})) {
      groups.push_back({&share, {tier, is_grant ? 0 : SlackOf(share)}, next->first.id});
    }
    next = share.victims.lower_bound({tier + 1});
  }
}

std::vector<Victims::Group> Victims::GroupsUnder(const Share& share) const {
  std::vector<Group> groups;
  AddGroups(share, groups);
  std::ranges::sort(groups, [](const Group& a, const Group& b) {
    return std::tie(a.loss, b.first) < std::tie(b.loss, a.first);
  });
  return groups;
}

}  // namespace berth::scheduler
