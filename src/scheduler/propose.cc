// The half of IncrementalScheduler that makes decisions.
#include <algorithm>

#include "scheduler/actions/eviction_search.h"
#include "scheduler/actions/layout_search.h"
#include "scheduler/explain/wording.h"
#include "scheduler/fairshare/past_shares.h"
#include "scheduler/incremental.h"

namespace berth::scheduler {
namespace {

// A pass can make another due without starting a job. After so many, commands get their turn.
constexpr int kPassesAtOnce = 256;

}  // namespace

const Decision* IncrementalScheduler::Propose() {
  decision_.starts.clear();
  decision_.evictions.clear();
  decision_.claimant.reset();
  decision_.yield = false;
  plan_.is_claim = false;
  for (int passes = 0;;) {
    if (!pass_) {
      FollowCalendar();
      backlog_.Sweep();
      if (std::exchange(nodes_changed_, false)) backlog_.UpdatePools();
      intake_.AddReadyGangs(now_.wall);
      backlog_.RevisePredictions();
      if (StartClaim()) return &decision_;
      Pool* pool = NextDuePool();
      decision_.yield = pool != nullptr ? ++passes > kPassesAtOnce : backlog_.MatchDeferred();
      if (decision_.yield) return &decision_;
      if (pool == nullptr) break;
      publisher_.NotePass(*pool, now_);
      if (pool->quotas_version != pool->config_version) claims_.RecheckQuotas();
      const std::optional<Time> refresh = RefreshPastUse(state_, cluster_, *pool, now_.wall);
      pass_.emplace(cluster_, rate_, *pool, now_);
      // Past use drifts while jobs run, which can change who goes first.
      if (refresh && pool->root.pending.count() > 0 && pool->root.used != Resources())
        pool->WakeAt(now_.steady + (*refresh - now_.wall));
      // A job with a claim has already won its place in fair order. So it gets free resources
      // first, unless a more urgent job may fit.
      if (MoveClaim(*pool, pass_->most_urgent())) return &decision_;
    }
    const Pass::Outcome outcome = pass_->Next(plan_);
    if (outcome == Pass::Outcome::kDone) {
      Pool& pool = pass_->pool();
      // Any job with a claim may have what the pass has left, unless a new pass is due.
      if (!pool.indexes.HasUnseenFreed() && MoveClaim(pool, INT32_MIN)) return &decision_;
      pass_.reset();
      continue;
    }
    decision_.yield = outcome == Pass::Outcome::kYield;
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
  for (; claim != nullptr && !MayStart(*claim); claim = claims_.NextReady())
    claims_.Drop(claim->members.front());
  if (claim == nullptr) return false;
  plan_ = {.assignments = claim->assignments,
           .fair_share_exempt = claim->fair_share_exempt,
           .made_room_by = claim->made_room_by};
  ProposeStartsFor(*claim);
  return true;
}

bool IncrementalScheduler::MoveClaim(Pool& pool, int32_t urgency) {
  std::vector<Assignment> assignments;
  const Claim* claim = claims_.FindMovable(pool, urgency, now_.wall, assignments);
  if (claim == nullptr) return false;
  Pause();
  PoolShape& pool_shape = **std::ranges::find(claim->lane->shape_state->in_pools, &pool,
                                              [](const auto& one) { return one->pool; });
  plan_ = {.assignments = std::move(assignments),
           .terms = PlacementTerms::Of(pool_shape, now_.wall, Prediction(), nullptr),
           .fair_share_exempt = claim->fair_share_exempt};
  ProposeStartsFor(*claim);
  return true;
}

void IncrementalScheduler::ProposeStartsFor(const Claim& claim) {
  members_ = claim.members;
  plan_.lane = claim.lane;
  plan_.lane_key = claim.lane_key;
  Pool& pool = *plan_.assignments.front().node->pool;
  plan_.account = &Tenants::AccountOf(*plan_.lane->tenant, pool);
  claims_.Drop(members_.front());
  publisher_.NotePass(pool, now_);
  ProposeStarts();
}

void IncrementalScheduler::FindMembers() {
  members_.assign(1, plan_.lane_key.id());
  const Shape& shape = plan_.lane->shape_state->shape;
  if (shape.members == 1) return;
  members_ =
      MembersInOrder(state_, *state_.gangs.Find(state_.FindJob(members_[0])->GangKey()), shape);
}

void IncrementalScheduler::ProposeStarts() {
  const bool is_demand = Demands::IsDemand(*plan_.lane);
  for (size_t at = 0; at < plan_.assignments.size(); ++at) {
    publisher_.NoteStart(*plan_.account, plan_.assignments[at],
                         plan_.lane->shape_state->shape.lead().urgency,
                         is_demand ? JobId() : members_[at]);
  }
  if (is_demand) {
    return demands_.GrantNow(*plan_.lane, plan_.lane_key, plan_.assignments.front(), now_.wall);
  }
  intake_.SetLaneHint(plan_.lane_key.number, plan_.lane);
  const v1::Layout* layout = DescribeLayout();
  for (size_t at = 0; at < members_.size(); ++at) {
    const Assignment& assignment = plan_.assignments[at];
    decision_.starts.push_back({members_[at], assignment.node->id(), assignment.gpus,
                                plan_.fair_share_exempt, plan_.made_room_by, layout});
  }
}

const v1::Layout* IncrementalScheduler::DescribeLayout() {
  const ShapeState& shape_state = *plan_.lane->shape_state;
  if (LevelsFor(*policy_, shape_state.shape).empty()) return nullptr;
  for (const auto& pool_shape : shape_state.in_pools) {
    if (pool_shape->pool != plan_.assignments.front().node->pool) continue;
    layout_ = LayoutSearch(cluster_, *pool_shape).Describe(plan_.assignments);
    return &layout_;
  }
  return nullptr;
}

void IncrementalScheduler::Decide() {
  if (plan_.lane->shape_state->shape.takes_offers)
    return demands_.GrantOffer(*plan_.lane, plan_.lane_key, *plan_.offer, state_.next_number - 1,
                               now_.wall);
  FindMembers();
  plan_.made_room_by = stored::PREEMPTION_KIND_UNSPECIFIED;
  CountStarts(rate_, *plan_.account->queue, std::ssize(members_));
  if (!plan_.is_claim) return ProposeStarts();

  std::string preemptor;
  stored::Preempted why;
  if (!Demands::IsDemand(*plan_.lane)) {
    const Job& job = *state_.FindJob(plan_.lane_key.id());
    const bool in_gang = job.shared().gang != nullptr;
    preemptor = ShortId(job.id(), job.submission->is_array() && !in_gang);
    why.set_newcomer(Ulid(plan_.lane_key.id(), job.submission->time));
    if (job.count > 1 && !in_gang) decision_.claimant = plan_.lane_key.id();
    intake_.SetLaneHint(plan_.lane_key.number, plan_.lane);
  }
  for (const Victim& victim : plan_.victims) {
    if (victim.tenancy.kind == Tenancy::Kind::kGrant) {
      demands_.Revoke(victim.tenancy.id);
      continue;
    }
    ForEachRun(victim, [&](NodeState& node, JobId id) {
      if (const Tenancy& run = *node.Find(id); run.HoldsLater()) publisher_.NoteEviction(node, run);
    });
    const ShareNode& account = *plan_.account;
    const bool among_users =
        victim.tenancy.account->queue == account.queue && account.has_own_share;
    why.set_kind(plan_.made_room_by = victim.cause);
    why.set_reason(DescribePreemption(victim.cause, preemptor, account.queue->settings->name(),
                                      among_users ? account.user : ""));
    decision_.evictions.push_back({victim.tenancy.id, why});
  }
}

void IncrementalScheduler::Confirm() {
  intake_.SetLaneHint(0, nullptr);
  plan_.terms.reset();
  // A claim is added only now, when the core has told its victims to stop.
  if (!std::exchange(plan_.is_claim, false)) return;
  if (Demands::IsDemand(*plan_.lane)) {
    return demands_.ClaimFor(*plan_.lane, plan_.lane_key, plan_.assignments.front(), now_.wall);
  }
  std::vector<const Template*> templates;
  templates.reserve(members_.size());
  for (const JobId id : members_) templates.push_back(&state_.FindJob(id)->shared());
  claims_.Add({plan_.lane, plan_.lane_key, members_, plan_.assignments, plan_.fair_share_exempt,
               plan_.made_room_by},
              templates, now_.wall);
}

void IncrementalScheduler::Pause() {
  if (pass_) pass_->pool().revisit = true;
  pass_.reset();
}

std::optional<SteadyTime> IncrementalScheduler::NextDeadline() const {
  std::optional<SteadyTime> next;
  for (const std::optional<Time> time :
       {intake_.NextDeadline(), cluster_.calendar().NextChange()}) {
    if (time) next = Earlier(next, now_.steady + (*time - now_.wall));
  }
  for (const auto& [name, pool] : cluster_.pools()) next = Earlier(next, pool.wake_at);
  return next;
}

}  // namespace berth::scheduler
