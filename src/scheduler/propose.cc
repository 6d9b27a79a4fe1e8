#include <algorithm>

#include "scheduler/incremental.h"

namespace berth::scheduler {
namespace {

std::string ReasonFor(const Victim& victim, const std::string& newcomer, const Share& account) {
  switch (victim.grounds) {
    case Grounds::kBorrowed:
      return fmt::format("preempted for {}, whose reserved room it had borrowed", newcomer);
    case Grounds::kUrgency: return fmt::format("preempted for {}, which is more urgent", newcomer);
    case Grounds::kFairShare: break;
  }
  const bool among_users = victim.occupant.account->queue == account.queue;
  return fmt::format(
      "preempted for {}, to give {} its fair share", newcomer,
      among_users ? "user " + account.user : "queue '" + account.queue->settings->name() + "'");
}

stored::PreemptionKind KindOf(const Victim& victim) {
  switch (victim.grounds) {
    case Grounds::kBorrowed: return stored::PREEMPTION_KIND_BACKFILL;
    case Grounds::kUrgency: return stored::PREEMPTION_KIND_URGENCY;
    case Grounds::kFairShare: break;
  }
  return stored::PREEMPTION_KIND_FAIR_SHARE;
}

}  // namespace

const Decision* IncrementalScheduler::Propose() {
  decision_.starts.clear();
  decision_.evictions.clear();
  decision_.claimant.reset();
  decision_.yield = false;
  plan_.is_claim = false;
  while (true) {
    if (!pass_) {
      backlog_.Sweep();
      if (std::exchange(nodes_changed_, false)) backlog_.Reassign();
      intake_.SettleGangs();
      if (StartClaim()) return &decision_;
      Pool* pool = NextDuePool();
      if (pool == nullptr) break;
      publisher_.NotePass(*pool, now_);
      if (pool->limits_for != pool->layout) claims_.RecheckQuotas();
      pass_.emplace(cluster_, rate_, *pool, now_);
      // Work with a claim has had its turn, so only what is more urgent gets free room before it.
      if (MoveClaim(*pool, pool->prospects.most_urgent_open())) return &decision_;
    }
    const Pass::Outcome outcome = pass_->Next(plan_);
    if (outcome == Pass::Outcome::kDone) {
      Pool& pool = pass_->pool();
      if (!pool.room.HasNewGrowths() && MoveClaim(pool, INT32_MIN)) return &decision_;
      pass_.reset();
      continue;
    }
    decision_.yield = outcome == Pass::Outcome::kTired;
    if (!decision_.yield) Decide();
    return &decision_;
  }
  publisher_.EndRound();
  last_pool_ = nullptr;
  return nullptr;
}

Pool* IncrementalScheduler::NextDuePool() {
  Cluster::Pools& pools = cluster_.pools();
  const auto is_due = [&](const auto& entry) {
    const Pool& pool = entry.second;
    return pool.dirty || pool.revisit || (pool.wake_at && *pool.wake_at <= now_.steady);
  };
  const auto after = last_pool_ != nullptr ? pools.upper_bound(last_pool_->name) : pools.begin();
  auto next = std::find_if(after, pools.end(), is_due);
  if (next == pools.end()) next = std::ranges::find_if(pools, is_due);
  if (next == pools.end()) return nullptr;
  last_pool_ = &next->second;
  return &next->second;
}

bool IncrementalScheduler::StartClaim() {
  const Claim* claim = claims_.NextReady();
  if (claim == nullptr) return false;
  plan_ = {
      .seats = claim->seats, .sheltered = claim->sheltered, .made_room_by = claim->made_room_by};
  ProposeStartsFor(*claim);
  return true;
}

bool IncrementalScheduler::MoveClaim(Pool& pool, int32_t urgency) {
  std::vector<Seat> seats;
  const Claim* claim = claims_.FindMovable(pool, urgency, now_.wall, seats);
  if (claim == nullptr) return false;
  Rest();
  plan_ = {.seats = std::move(seats), .sheltered = claim->sheltered};
  ProposeStartsFor(*claim);
  return true;
}

void IncrementalScheduler::ProposeStartsFor(const Claim& claim) {
  members_ = claim.members;
  plan_.lane = claim.lane;
  plan_.rank = claim.rank;
  Pool& pool = *plan_.seats.front().site->pool;
  plan_.account = &Accounts::AccountOf(*plan_.lane->party, pool);
  claims_.Drop(members_.front());
  publisher_.NotePass(pool, now_);
  ProposeStarts();
}

void IncrementalScheduler::FindMembers() {
  members_.assign(1, plan_.rank.id());
  const Shape& shape = plan_.lane->known->shape;
  if (shape.members == 1) return;
  members_ =
      MembersInOrder(state_, *state_.gangs.Find(state_.FindJob(members_[0])->GangKey()), shape);
}

void IncrementalScheduler::ProposeStarts() {
  const bool is_demand = Demands::IsDemand(*plan_.lane);
  for (size_t at = 0; at < plan_.seats.size(); ++at) {
    publisher_.NoteStart(*plan_.account, plan_.seats[at], plan_.lane->known->shape.lead().urgency,
                         is_demand ? JobId() : members_[at]);
  }
  if (is_demand) {
    return demands_.GrantNow(*plan_.lane, plan_.rank, plan_.seats.front(), now_.wall);
  }
  intake_.Expect(plan_.rank.number, plan_.lane);
  for (size_t at = 0; at < members_.size(); ++at) {
    const Seat& seat = plan_.seats[at];
    decision_.starts.push_back(
        {members_[at], seat.site->id(), seat.gpus, plan_.sheltered, plan_.made_room_by});
  }
}

void IncrementalScheduler::Decide() {
  if (plan_.lane->known->shape.takes_offers)
    return demands_.GrantOffer(*plan_.lane, plan_.rank, *plan_.offer, state_.next_number - 1,
                               now_.wall);
  FindMembers();
  plan_.made_room_by = stored::PREEMPTION_KIND_UNSPECIFIED;
  CountStarts(rate_, *plan_.account->queue, std::ssize(members_));
  if (!plan_.is_claim) return ProposeStarts();

  std::string newcomer = "a front end";
  stored::Preempted why;
  if (!Demands::IsDemand(*plan_.lane)) {
    const Job& job = *state_.FindJob(plan_.rank.id());
    const bool in_gang = job.shared().gang != nullptr;
    newcomer = "job " + ShortId(job.id(), job.submission->is_array() && !in_gang);
    why.set_newcomer(Ulid(plan_.rank.id(), job.submission->time));
    if (job.count > 1 && !in_gang) decision_.claimant = job.id();
  }
  for (const Victim& victim : plan_.victims) {
    if (victim.occupant.kind == Occupant::Kind::kGrant) {
      demands_.Revoke(victim.occupant.id);
      continue;
    }
    ForEachRun(victim, [&](Site& site, JobId id) {
      if (const Occupant& run = *site.Find(id); run.HoldsLater())
        publisher_.NoteEviction(site, run);
    });
    why.set_reason(ReasonFor(victim, newcomer, *plan_.account));
    why.set_kind(plan_.made_room_by = KindOf(victim));
    decision_.evictions.push_back({victim.occupant.id, why});
  }
}

void IncrementalScheduler::Confirm() {
  intake_.Expect(0, nullptr);
  if (!std::exchange(plan_.is_claim, false)) return;
  if (Demands::IsDemand(*plan_.lane)) {
    return demands_.ClaimFor(*plan_.lane, plan_.rank, plan_.seats.front(), now_.wall);
  }
  std::vector<const Template*> templates;
  templates.reserve(members_.size());
  for (const JobId id : members_) templates.push_back(&state_.FindJob(id)->shared());
  claims_.Add({plan_.lane, plan_.rank, members_, plan_.seats, plan_.sheltered, plan_.made_room_by},
              templates, now_.wall);
}

void IncrementalScheduler::Rest() {
  if (pass_) pass_->pool().revisit = true;
  pass_.reset();
}

std::optional<SteadyTime> IncrementalScheduler::NextDeadline() const {
  std::optional<SteadyTime> next;
  for (const auto& [name, pool] : cluster_.pools()) next = Earlier(next, pool.wake_at);
  return next;
}

}  // namespace berth::scheduler
