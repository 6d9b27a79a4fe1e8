#include "scheduler/actions/pass.h"

#include <algorithm>

#include "scheduler/actions/backfill.h"
#include "scheduler/fairshare/share_quotas.h"

namespace berth::scheduler {
namespace {

void ClearRateLimited(ShareNode& share) {
  if (std::exchange(share.rate_limited, false)) MarkChanged(share);
  for (const auto& child : share.children) ClearRateLimited(*child);
}

}  // namespace

Pass::Pass(Cluster& cluster, TokenBucket& rate, Pool& pool, Now now)
    : pool_(pool),
      rate_(rate),
      context_(cluster, pool, now),
      reserve_(context_),
      allocate_(context_, reserve_),
      preempt_(context_) {
  TakeInConfigChanges();
  preempt_.ExpireBackoffs();
  TakeInFreedNodes();
  pool.dirty = pool.revisit = false;
  if (std::exchange(pool.wake_at, std::nullopt)) ClearRateLimited(pool.root);
  for (const auto& reservation : pool.reservations) holders_.push_back(reservation->account);
  std::ranges::reverse(holders_);
}

void Pass::TakeInConfigChanges() {
  if (std::exchange(pool_.quotas_version, pool_.config_version) == pool_.config_version) return;
  RescaleQuotas(pool_.root);
  reserve_.ReleaseStaleQuotas(pool_.root);
  pool_.fit_cache.ReopenOffers();
  pool_.released_at = pool_.opened_at = pool_.Tick();
}

void Pass::TakeInFreedNodes() {
  NodeIndexes& indexes = pool_.indexes;
  if (!indexes.HasUnseenFreed()) return;
  const uint64_t seen = indexes.freed_seen();
  reserve_.Replan(indexes.FreedSince(seen).value_or(std::span<NodeState* const>()));
  indexes.MarkFreedSeen();
  const bool opened = pool_.fit_cache.Reopen(indexes.FreedSince(seen), seen);
  if (std::exchange(pool_.quota_rules_out_nodes, false) || opened) pool_.opened_at = pool_.Tick();
}

Pass::Outcome Pass::Next(Plan& plan) {
  if (std::exchange(served_, false)) order_->Reorder();
  if (!order_ && ServeReservations(plan)) return Outcome::kPlan;
  // A plan can free resources, as when it ends a reservation. Accounts that this pass has already
  // dropped may have the first right to those, so a new pass must start.
  if (pool_.indexes.HasUnseenFreed()) return Outcome::kDone;
  const auto may_start_any = [&] {
    return !pool_.fit_cache.open().empty() || preempt_.IsPossible();
  };
  if (!may_start_any()) return Outcome::kDone;
  if (!order_) order_.emplace(pool_);

  const uint64_t pass = context_.number();
  for (ShareNode* account = nullptr; may_start_any() && (account = order_->Current()) != nullptr;) {
    if (preempt_.IsOverBudget()) return Outcome::kYield;
    if (!IsRateLimited(*account)) {
      served_ = account->waiting.stalled_in != pass && ServeInOrder(*account, plan);
      // The account was ranked as if its preemptible head job were running already. That job has
      // not started, so the account may belong earlier in the order.
      if (!served_ && std::exchange(account->waiting.stalled_in, pass) != pass &&
          account->order.next_preemptible != nullptr) {
        order_->Reorder();
        continue;
      }
      served_ = served_ || ServeByBackfill(*account, plan);
      if (served_) return Outcome::kPlan;
    }
    order_->Drop();
  }
  return Outcome::kDone;
}

bool Pass::ServeReservations(Plan& plan) {
  while (!holders_.empty()) {
    ShareNode& account = *holders_.back();
    holders_.pop_back();
    Reservation* own = account.blocked.reservation;
    if (own == nullptr || reserve_.ReleaseIfStale(*own) || IsRateLimited(account)) continue;
    const Candidate job{account, own->key, own->head, /*is_head=*/true, own};
    if (Allocate(job, plan) || (HasBorrowers(*own) && Preempt(job, plan))) return true;
  }
  return false;
}

bool Pass::ServeInOrder(ShareNode& account, Plan& plan) {
  bool is_head = true;
  int lanes = 0;
  for (const auto& [key, head] : account.waiting.by_age) {
    if (++lanes > kLanesTriedInOrder) break;
    // The jobs behind the head job are left to backfill, unless they may preempt.
    if (!is_head && !preempt_.MayPreempt(account, key.urgency, nullptr)) break;
    Reservation* own = account.blocked.reservation;
    if (own != nullptr && own->job != key.id) own = nullptr;
    const Candidate job{account, key, head, is_head, own};
    if (Allocate(job, plan) || Preempt(job, plan)) return true;
    if (is_head && CanEverStart(account, job.pool_shape())) {
      reserve_.NoteBlocked(job);
      is_head = false;
    }
  }
  return false;
}

bool Pass::ServeByBackfill(ShareNode& account, Plan& plan) {
  const std::optional<Candidate> job = Backfill(account, allocate_, plan);
  if (job) CompletePlan(*job, /*is_claim=*/false, plan);
  return job.has_value();
}

bool Pass::Allocate(const Candidate& job, Plan& plan) {
  const bool starts = allocate_.Try(job, plan);
  if (starts) CompletePlan(job, /*is_claim=*/false, plan);
  return starts;
}

bool Pass::Preempt(const Candidate& job, Plan& plan) {
  const bool claims = preempt_.Try(job, plan);
  if (claims) CompletePlan(job, /*is_claim=*/true, plan);
  return claims;
}

void Pass::CompletePlan(const Candidate& job, bool is_claim, Plan& plan) {
  allocate_.NoteResourcesTaken();
  plan.account = &job.account;
  plan.lane = job.head.lane;
  plan.lane_key = {job.key.id.number, job.key.id.index, job.key.priority};
  plan.is_claim = is_claim;
  if (!is_claim) plan.victims.clear();
  plan.fair_share_exempt = false;
  if (job.own == nullptr || !job.shape().lead().preemptible) return;
  // A job that is larger than its account's fair share would be preempted at once, and would then
  // reserve the same nodes again, for ever.
  context_.NeedFairShares();
  plan.fair_share_exempt =
      IsAboveProtectedShare(DominantShare(SizeOf(plan.assignments), pool_.capacity),
                            job.account.fair, context_.cluster().policy().protected_fraction);
}

bool Pass::IsRateLimited(ShareNode& account) {
  const SteadyTime now = context_.now().steady;
  std::optional<SteadyTime> until = rate_.Delay(now);
  for (QueueState* queue = account.queue; queue != nullptr; queue = queue->parent)
    until = std::max(until, queue->rate.Delay(now));
  if (until) pool_.WakeAt(*until);
  if (std::exchange(account.rate_limited, until.has_value()) != until.has_value())
    MarkChanged(account);
  return until.has_value();
}

}  // namespace berth::scheduler
