#include "scheduler/pass.h"

#include <algorithm>

#include "scheduler/admission.h"
#include "scheduler/reservations.h"

namespace berth::scheduler {
namespace {

// Each reservation idles some room, and is planned again whenever a run ends.
constexpr size_t kReservationsPerPool = 8;
// Looking up a lane costs as much as so many steps along a line.
constexpr size_t kStepsPerLookup = 64;
// Of an account's lanes, so many can preempt or be given a reservation.
constexpr int kLanesInTurn = 32;
// Once searches for victims have failed on so many nodes in a pass, each further failure is not
// repeated for a while, and after many more the pass gives way.
constexpr int64_t kFreeVisits = 128;
constexpr int64_t kMostVisits = 20'000;
constexpr Duration kLeastPause = std::chrono::seconds(1);
constexpr Duration kPausePerVisit = std::chrono::milliseconds(1);

int64_t MemoryOf(std::span<const Seat> seats) {
  int64_t bytes = 0;
  for (const Seat& seat : seats) bytes += seat.memory_bytes;
  return bytes;
}

bool HasBorrowers(const Reservation& reservation) {
  return std::ranges::any_of(reservation.sites, [](const Site* site) {
    return std::ranges::any_of(site->occupants, &Occupant::borrower);
  });
}

bool CouldUse(const Prospect& prospect, std::span<const Seat> seats) {
  return std::ranges::any_of(seats, [&](const Seat& seat) {
    return std::ranges::any_of(seat.site->Siblings(), [&](const Site* site) {
      return std::ranges::any_of(prospect.parts, [&](const Prospect::Part& part) {
        return IsCandidate(*site, prospect, part) && !part.needs->Shortage(site->capacity(), {});
      });
    });
  });
}

std::vector<std::pair<Turn, Waiting>> FindOpenLanes(const Pool& pool, const Party& party,
                                                    bool by_length) {
  std::vector<std::pair<Turn, Waiting>> entries;
  for (Prospect* prospect : pool.prospects.open()) {
    const auto lane = prospect->known->lanes.find(party.id);
    if (lane == prospect->known->lanes.end() || lane->second->ranks.empty()) continue;
    entries.emplace_back(TurnOf(*lane->second, by_length), Waiting{lane->second.get(), prospect});
  }
  std::ranges::sort(entries, std::less(), &std::pair<Turn, Waiting>::first);
  return entries;
}

void ForgetRateLimits(Share& share) {
  if (std::exchange(share.rate_limited, false)) MarkChanged(share);
  for (const auto& child : share.children) ForgetRateLimits(*child);
}

bool IsCrowdedOut(const Share& account) {
  return account.crowded_out_at > std::max(account.blocked_at, account.pool->released_at);
}

// Whether it has yet to be tried in another pool, where it may find free room.
bool IsDueElsewhere(const Prospect& prospect) {
  return !prospect.open && std::ranges::any_of(prospect.known->prospects, [](const auto& other) {
    return other->open && other->pool->dirty;
  });
}

}  // namespace

Pass::Pass(Cluster& cluster, TokenBucket& rate, Pool& pool, Now now)
    : cluster_(cluster), rate_(rate), pool_(pool), now_(now), number_(pool.Tick()) {
  if (std::exchange(pool.limits_for, pool.layout) != pool.layout) {
    RescaleQuotas(pool.root);
    ReleaseKeptInVain(pool.root);
    pool.prospects.ReopenOffers();
    pool.released_at = pool.opened_at = pool.Tick();
  }
  absl::erase_if(pool.pauses, [&](const auto& entry) {
    return entry.second.until <= now.steady && entry.second.disturbances != pool.disturbances;
  });
  TakeInGrowth();
  pool.dirty = pool.revisit = false;
  if (std::exchange(pool.wake_at, std::nullopt)) ForgetRateLimits(pool.root);
  for (const auto& reservation : pool.reservations) holders_.push_back(reservation->account);
  std::ranges::reverse(holders_);
}

void Pass::ReleaseKeptInVain(Share& share) {
  for (const auto& child : share.children) ReleaseKeptInVain(*child);
  if (share.keeping == JobId()) return;
  const auto entry =
      std::ranges::find(share.by_age, share.keeping, [](const auto& one) { return one.first.id; });
  if (share.queue->cordoned || entry == share.by_age.end() ||
      !IsAwaitable(share, *entry->second.prospect))
    ReleaseKept(share);
}

void Pass::TakeInGrowth() {
  if (!pool_.room.HasNewGrowths()) return;
  const uint64_t covered = pool_.room.covered();
  const auto few = pool_.room.GrownSince(covered).value_or(std::span<Site* const>());
  const std::vector<Site*> grown(few.begin(), few.end());
  for (size_t at = pool_.reservations.size(); at-- > 0;) {
    Reservation& reservation = *pool_.reservations[at];
    if (!PlanReservation(cluster_, reservation, grown, now_.wall)) cluster_.Release(reservation);
  }
  pool_.room.CoverGrowths();
  const bool opened = pool_.prospects.Reopen(pool_.room.GrownSince(covered), covered);
  if (std::exchange(pool_.open_one_needs_room, false) || opened) pool_.opened_at = pool_.Tick();
}

Pass::Outcome Pass::Next(Plan& plan) {
  if (std::exchange(served_, false)) turns_->Reorder();
  if (!turns_ && ServeHolders(plan)) return Outcome::kPlan;
  // Room that a plan has let go of is for all to have in order, so the pass starts again.
  if (pool_.room.HasNewGrowths()) return Outcome::kDone;
  const auto has_hope = [&] {
    return !pool_.prospects.open().empty() || HasVictims() || pool_.evicted > 0;
  };
  if (!has_hope()) return Outcome::kDone;
  if (!turns_) turns_.emplace(pool_);

  for (Share* account = nullptr; has_hope() && (account = turns_->Current()) != nullptr;) {
    if (wasted_visits_ > kMostVisits) return Outcome::kTired;
    if (!IsRateLimited(*account)) {
      served_ = account->stalled_in != number_ && ServeInTurn(*account, plan);
      // It stood as if its first job had started, and may now have an earlier place.
      if (!served_ && std::exchange(account->stalled_in, number_) != number_ &&
          account->next_preemptible != nullptr) {
        turns_->Reorder();
        continue;
      }
      served_ = served_ || Backfill(*account, plan);
      if (served_) return Outcome::kPlan;
    }
    turns_->Drop();
  }
  return Outcome::kDone;
}

bool Pass::ServeHolders(Plan& plan) {
  while (!holders_.empty()) {
    Share& account = *holders_.back();
    holders_.pop_back();
    Reservation* own = account.reservation;
    if (own == nullptr) continue;
    if (account.queue->cordoned || !IsAwaitable(account, *own->waiting.prospect) ||
        IsOutranked(*own)) {
      cluster_.Release(*own);
      continue;
    }
    if (IsRateLimited(account)) continue;
    const Try work{account, own->turn, own->waiting, /*in_turn=*/true, own};
    if (Start(work, plan) || (HasBorrowers(*own) && Preempt(work, plan))) return true;
  }
  return false;
}

// Whether its account now has a job of a higher class or priority that could use a reservation.
bool Pass::IsOutranked(const Reservation& reservation) const {
  Share& account = *reservation.account;
  int lanes = 0;
  for (const auto& [turn, waiting] : account.by_age) {
    if (++lanes > kLanesInTurn || !turn.Outranks(reservation.turn)) break;
    if (IsAwaitable(account, *waiting.prospect)) return true;
  }
  return false;
}

bool Pass::ServeInTurn(Share& account, Plan& plan) {
  bool in_turn = true;
  int lanes = 0;
  for (const auto& [turn, waiting] : account.by_age) {
    if (++lanes > kLanesInTurn) break;
    // Later lanes go before backfill only if they may preempt.
    if (!in_turn && !MayPreempt(account, turn, nullptr)) break;
    Reservation* own = account.reservation;
    if (own != nullptr && own->turn.id != turn.id) own = nullptr;
    const Try work{account, turn, waiting, in_turn, own};
    if (Start(work, plan) || Preempt(work, plan)) return true;
    if (in_turn && IsAwaitable(account, *waiting.prospect)) {
      Await(work, FindBar(account, {*waiting.prospect->shape, waiting.prospect->least, in_turn}));
      in_turn = false;
    }
  }
  return false;
}

// Shortest time limit first, which gets most jobs through the gaps before a reservation.
bool Pass::Backfill(Share& account, Plan& plan) {
  if (pool_.prospects.open().empty()) return false;
  uint64_t changed_at = pool_.opened_at;
  for (const Share* share = &account; share != nullptr; share = share->parent) {
    changed_at = std::max(changed_at, share->eased_at);
  }
  if (std::exchange(account.resume_at, pool_.clock) < changed_at) account.resume = Turn::First();
  if (!(account.resume < Turn::Last())) return false;

  const bool by_length = !account.by_length.empty();
  const Line& line = by_length ? account.by_length : account.by_age;
  const auto start = [&](const Turn& turn, const Waiting& waiting) {
    account.resume = turn;
    return waiting.prospect->open && Start({account, turn, waiting}, plan);
  };
  // It walks the line until so few shapes are open that it is quicker to look their lanes up.
  auto next = line.lower_bound(account.resume);
  for (; next != line.end() && pool_.prospects.open().size() * kStepsPerLookup >= line.size();
       ++next) {
    if (start(next->first, next->second)) return true;
  }
  if (next != line.end()) {
    for (const auto& [turn, waiting] : FindOpenLanes(pool_, *next->second.lane->party, by_length)) {
      if (start(turn, waiting)) return true;
    }
  }
  account.resume = Turn::Last();
  return false;
}

bool Pass::Start(const Try& work, Plan& plan) {
  Prospect& prospect = *work.waiting.prospect;
  const Shape& shape = *prospect.shape;
  if (work.own != nullptr ? work.own->tried_at == pool_.room.growths() : !prospect.open)
    return false;
  // An offer is cut to the quotas, and can still have reserved room.
  if (!shape.takes_offers && FindBar(work.account, {shape, prospect.least, work.in_turn}))
    return false;

  Access access = Access::Of(shape, now_.wall, work.own);
  const auto find = [&] {
    return shape.takes_offers ? MakeOffer(work, plan)
                              : FindSeats(cluster_, prospect, access, plan.seats);
  };
  if (!find() || (work.own == nullptr && ReserveAhead(plan.seats) && !find())) {
    if (work.own != nullptr) work.own->tried_at = pool_.room.growths();
    if (work.own == nullptr) Close(prospect);
    return false;
  }
  // Members that name no memory get more on some nodes, perhaps more than a limit leaves.
  while (MemoryOf(plan.seats) > prospect.least.memory_bytes &&
         FindBar(work.account, {shape, SizeOf(plan.seats), work.in_turn})) {
    access.default_memory_below = 0;
    for (const Seat& seat : plan.seats) {
      if (seat.needs->resources.memory_bytes > 0) continue;
      access.default_memory_below = std::max(access.default_memory_below, seat.memory_bytes);
    }
    if (!find()) {
      pool_.open_one_needs_room = true;
      return false;
    }
  }
  plan.victims.clear();
  Address(work, /*is_claim=*/false, plan);
  return true;
}

bool Pass::MakeOffer(const Try& work, Plan& plan) {
  const bool others_wait = pool_.root.wanted.count() > work.account.wanted.count();
  if (others_wait) NeedFairShares();
  plan.offer = FindOffer(work.account, *work.waiting.prospect, others_wait, now_.wall);
  if (plan.offer) plan.seats.assign(1, {plan.offer->site, &work.waiting.prospect->shape->lead()});
  return plan.offer.has_value();
}

// If one shape no longer fits the nodes that have grown, most of the others do not either.
void Pass::Close(Prospect& prospect) {
  pool_.prospects.Close(prospect);
  if (pool_.room.GrownSince(prospect.closed_until) && std::exchange(room_has_shrunk_, false))
    pool_.prospects.CloseUnfit(pool_.room);
}

bool Pass::MayPreempt(const Share& account, const Turn& turn, const Shape* shape) {
  if (!HasVictims()) return false;
  NeedFairShares();
  return MayHaveVictims(account, turn.urgency, shape);
}

bool Pass::Preempt(const Try& work, Plan& plan) {
  const Prospect& prospect = *work.waiting.prospect;
  if (prospect.shape->takes_offers) return false;
  const bool with_victims = (work.own != nullptr && HasBorrowers(*work.own)) ||
                            MayPreempt(work.account, work.turn, prospect.shape);
  if (!with_victims && (pool_.evicted == 0 || !work.in_turn)) return false;
  if (IsDueElsewhere(prospect)) {
    pool_.revisit = true;
    return false;
  }
  if (const auto pause = pool_.pauses.find(work.turn.id); pause != pool_.pauses.end()) {
    if (pause->second.disturbances != pool_.disturbances) pool_.WakeAt(pause->second.until);
    return false;
  }

  NeedFairShares();
  int64_t visits = 0;
  if (FindVictims(cluster_, {work.account, prospect, work.own, work.in_turn, with_victims},
                  now_.wall, plan, visits)) {
    Address(work, /*is_claim=*/true, plan);
    return true;
  }
  wasted_visits_ += visits + (with_victims ? 4 : 0);
  if (wasted_visits_ > kFreeVisits) {
    pool_.pauses[work.turn.id] = {now_.steady + std::max(kLeastPause, visits * kPausePerVisit),
                                  pool_.disturbances};
  }
  return false;
}

void Pass::Address(const Try& work, bool is_claim, Plan& plan) {
  plan.account = &work.account;
  plan.lane = work.waiting.lane;
  plan.rank = {work.turn.id.number, work.turn.id.index, work.turn.priority};
  plan.is_claim = is_claim;
  room_has_shrunk_ = true;
  plan.sheltered = false;
  const Shape& shape = *work.waiting.prospect->shape;
  if (work.own == nullptr || !shape.lead().preemptible) return;
  // A job larger than its share would be preempted at once, and reserve the room again for ever.
  NeedFairShares();
  plan.sheltered = IsExposed(DominantShare(SizeOf(plan.seats), pool_.capacity), work.account.fair,
                             cluster_.policy().protected_fraction);
}

void Pass::Await(const Try& work, const Bar& bar) {
  Share& account = work.account;
  const bool is_new = std::exchange(account.blocked, work.turn.id) != work.turn.id;
  if (is_new) account.blocked_at = pool_.Tick();
  if (bar) return Keep(account, bar, work.turn.id, *work.waiting.prospect);
  if (account.keeping != work.turn.id) ReleaseKept(account);

  if (account.reservation == nullptr && pool_.reservations.size() < kReservationsPerPool &&
      (std::exchange(account.awaited_in, number_) != number_ || is_new)) {
    overtaken_.push_back({&account, work.turn, work.waiting});
  }
}

// Reservations are made only now, when they make a difference: on a full cluster of equal jobs,
// nobody needs one. Says whether it made any.
bool Pass::ReserveAhead(std::span<const Seat> seats) {
  const auto due = std::ranges::partition(
      overtaken_, [&](const Overtaken& work) { return !CouldUse(*work.waiting.prospect, seats); });
  std::ranges::sort(due, {}, [](const Overtaken& work) { return work.account->blocked_at; });
  bool any = false;
  for (const Overtaken& work : due) {
    any = Reserve(work) || any;
    // It needs nodes that others hold, and would never get them if later jobs went on taking
    // theirs.
    if (IsCrowdedOut(*work.account) && !pool_.reservations.empty()) break;
  }
  overtaken_.erase(due.begin(), due.end());
  return any;
}

bool Pass::Reserve(const Overtaken& work) {
  Share& account = *work.account;
  auto& all = pool_.reservations;
  // It may have started since, by backfill.
  if (all.size() >= kReservationsPerPool || account.blocked != work.turn.id ||
      account.reservation != nullptr || IsCrowdedOut(account))
    return false;
  NeedFairShares();
  const bool within_share = IsExposed(account.fair, account.DominantShare(), 1);
  const auto beyond_share = [](const auto& other) { return !other->within_share; };
  if (!within_share && std::ranges::any_of(all, beyond_share)) return false;

  auto reservation = std::make_unique<Reservation>(
      Reservation{&account, work.turn, work.waiting, now_.wall, within_share});
  if (!PlanReservation(cluster_, *reservation, {}, now_.wall)) {
    account.crowded_out_at = pool_.Tick();
    return false;
  }
  account.reservation = all.emplace_back(std::move(reservation)).get();
  return true;
}

bool Pass::IsAwaitable(const Share& account, Prospect& prospect) const {
  if (prospect.shape->takes_offers) return false;
  if (std::exchange(prospect.awaitable_in, pool_.layout) != pool_.layout) {
    EmptyNodes nodes(*prospect.shape);
    prospect.awaitable = std::ranges::any_of(prospect.parts, [&](const Prospect::Part& part) {
      return std::ranges::any_of(part.nodes->sites, [&](const Site* site) {
        return IsCandidate(*site, prospect, part) && nodes.Add(*site->described);
      });
    });
  }
  return prospect.awaitable && !ExceedsQuota(account, prospect);
}

bool Pass::IsRateLimited(Share& account) {
  std::optional<SteadyTime> until = rate_.Delay(now_.steady);
  for (KnownQueue* queue = account.queue; queue != nullptr; queue = queue->parent) {
    until = std::max(until, queue->rate.Delay(now_.steady));
  }
  if (until) pool_.WakeAt(*until);
  if (std::exchange(account.rate_limited, until.has_value()) != until.has_value())
    MarkChanged(account);
  return until.has_value();
}

void Pass::NeedFairShares() {
  if (std::exchange(has_fair_shares_, true)) return;
  UpdateFairShares(pool_, cluster_.policy().protected_fraction);
}

}  // namespace berth::scheduler
