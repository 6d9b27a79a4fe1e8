#include "scheduler/claims.h"

#include <algorithm>

#include "scheduler/quotas.h"

namespace berth::scheduler {
namespace {

bool IsOverQuota(const Occupant& occupant) {
  for (const Share* share = occupant.account; share != nullptr; share = share->parent) {
    for (const Quota& quota : share->quotas) {
      if (quota.used_now > quota.amount &&
          quota.Taken(occupant.needs(), occupant.Size(), occupant.needs().floating) > 0) {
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
  backlog_.Remove(*kept->lane, kept->rank, 1);
  for (size_t at = 0; at < kept->members.size(); ++at) {
    const Seat& seat = kept->seats[at];
    by_member_[kept->members[at]] = kept;
    cluster_.Occupy(*seat.site, {.id = kept->members[at],
                                 .shared = templates[at],
                                 .memory_bytes = seat.memory_bytes,
                                 .gpus = seat.gpus,
                                 .since = now,
                                 .kind = Occupant::Kind::kClaim});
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
    cluster_.Vacate(*claim->seats[at].site, claim->members[at]);
  }
  const auto of_lane = by_lane_.find(claim->lane);
  of_lane->second.erase(claim->members.front());
  if (of_lane->second.empty()) by_lane_.erase(of_lane);
  to_check_.erase(claim->members.front());
  awaiting_quota_.erase(claim->members.front());
  backlog_.Add(*claim->lane, claim->rank, 1);
  backlog_.Unpin(*claim->lane);
}

void Claims::DropOn(const Site& site) {
  while (site.claims > 0) {
    Drop(std::ranges::find(site.occupants, Occupant::Kind::kClaim, &Occupant::kind)->id);
  }
}

void Claims::Recheck(const Site& site) {
  RecheckQuotas();
  for (const Site* sibling : site.Siblings()) {
    if (sibling->claims == 0) continue;
    for (const Occupant& occupant : sibling->occupants) {
      if (!occupant.HoldsNow()) to_check_.insert(by_member_.at(occupant.id)->members.front());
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

const Claim* Claims::FindMovable(Pool& pool, int32_t urgency, Time now, std::vector<Seat>& seats) {
  // The claims of a lane are alike, so its first stands for all.
  std::vector<std::pair<JobId, Prospect*>> candidates;
  for (const auto& [lane, firsts] : by_lane_) {
    for (const auto& prospect : lane->known->prospects) {
      if (prospect->pool == &pool && prospect->open && prospect->shape->lead().urgency >= urgency)
        candidates.emplace_back(*firsts.begin(), prospect.get());
    }
  }
  std::ranges::sort(candidates, {}, [](const auto& one) {
    return std::pair(-int64_t{one.second->shape->lead().urgency}, one.first);
  });
  for (const auto& [first, prospect] : candidates) {
    const Claim& claim = *by_member_.at(first);
    if (prospect->open && CanMove(claim, *prospect, now, seats)) return &claim;
  }
  return nullptr;
}

// As if it had no claim: a gang may keep some of its seats, and no quota counts it twice.
bool Claims::CanMove(const Claim& claim, Prospect& prospect, Time now, std::vector<Seat>& seats) {
  const auto count = [&](int sign) {
    for (size_t at = 0; at < claim.members.size(); ++at)
      cluster_.CountOnTrial(*claim.seats[at].site, claim.members[at], sign);
  };
  const Shape& shape = *prospect.shape;
  Share& account = Accounts::AccountOf(*claim.lane->party, *prospect.pool);
  count(-1);
  const bool fits = FindSeats(cluster_, prospect, Access::Of(shape, now, nullptr), seats);
  const bool may_start = fits && !FindBar(account, {shape, SizeOf(seats)});
  count(1);
  if (!fits) prospect.pool->prospects.Close(prospect);
  return may_start;
}

// Has the members run, as a trial, starting with the one that is likeliest to fail.
Claims::Readiness Claims::Check(Claim& claim) {
  const size_t size = claim.members.size();
  const size_t first = claim.unready;
  Readiness readiness = Readiness::kReady;
  size_t tried = 0;
  for (; tried < size && readiness == Readiness::kReady; ++tried) {
    claim.unready = (first + tried) % size;
    Site& site = *claim.seats[claim.unready].site;
    const JobId member = claim.members[claim.unready];
    cluster_.SetKind(site, member, Occupant::Kind::kRun);
    if (site.now.IsOverdrawn() || (site.machine != nullptr && site.machine->now.IsOverdrawn())) {
      readiness = Readiness::kAwaitsRoom;
    } else if (IsOverQuota(*site.Find(member))) {
      readiness = Readiness::kAwaitsQuota;
    }
  }
  while (tried-- > 0) {
    const size_t at = (first + tried) % size;
    cluster_.SetKind(*claim.seats[at].site, claim.members[at], Occupant::Kind::kClaim);
  }
  return readiness;
}

}  // namespace berth::scheduler
