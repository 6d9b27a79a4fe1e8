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

// Raises `urgency` to that of the most urgent job in and below `share` that may fit.
void FindMostUrgent(const ShareNode& share, int32_t& urgency) {
  if (share.pending.count() == 0) return;
  for (const auto& child : share.children) FindMostUrgent(*child, urgency);
  int lanes = 0;
  for (const auto& [key, head] : share.waiting.by_age) {
    if (++lanes > kLanesTriedInOrder || key.urgency <= urgency) break;
    if (MayFit(*head.pool_shape, head.pool_shape->failure) &&
        !IsOverUserLimit(share, *head.pool_shape->shape, head.pool_shape->least()))
      urgency = key.urgency;
  }
}

}  // namespace

Pass::Pass(Cluster& cluster, TokenBucket& rate, Pool& pool, Now now)
    : pool_(pool),
      rate_(rate),
      context_(cluster, pool, now),
      reserve_(context_),
      allocate_(context_, reserve_),
      preempt_(context_) {
  pool.wake_at.reset();
  if (std::exchange(pool.has_rate_limited, false)) ClearRateLimited(pool.root);
  TakeInConfigChanges();
  preempt_.ExpireWaits();
  TakeInFreedNodes();
  pool.dirty = pool.revisit = false;
  most_urgent_ = pool.shape_urgencies.least();
  if (most_urgent_ < pool.shape_urgencies.most()) FindMostUrgent(pool.root, most_urgent_);
  for (const auto& reservation : pool.reservations)
    holders_.emplace_back(reservation->account, reservation->job);
  std::ranges::reverse(holders_);
}

void Pass::TakeInConfigChanges() {
  if (std::exchange(pool_.quotas_version, pool_.config_version) == pool_.config_version) return;
  RescaleQuotas(pool_.root);
  reserve_.ReleaseStaleQuotas(pool_.root);
  pool_.reconfigured_at = pool_.Tick();
}

void Pass::TakeInFreedNodes() {
  NodeIndexes& indexes = pool_.indexes;
  reserve_.Replan(indexes.HasUnseenFreed(),
                  indexes.FreedSince(indexes.freed_seen(), NodeIndexes::kFewNodes)
                      .value_or(std::span<NodeState* const>()));
  if (!indexes.HasUnseenFreed()) return;
  indexes.MarkFreedSeen();
  pool_.freed_at = pool_.Tick();
}

Pass::Outcome Pass::Next(Plan& plan) {
  if (std::exchange(served_, false)) order_->Reorder();
  if (!order_ && ServeReservations(plan)) return Outcome::kPlan;
  // A plan can free resources, as when it ends a reservation. Accounts that this pass has already
  // dropped may have the first right to those, so a new pass must start.
  if (pool_.indexes.HasUnseenFreed()) return Outcome::kDone;
  if (!order_) order_.emplace(pool_, most_urgent_);

  while (ShareNode* account = order_->Current()) {
    if (preempt_.IsOverBudget()) return Outcome::kYield;
    const Turn turn = IsRateLimited(*account) ? Turn::kOver : Serve(*account, plan);
    served_ = turn == Turn::kPlan;
    if (served_) return Outcome::kPlan;
    if (pool_.indexes.HasUnseenFreed()) return Outcome::kDone;
    if (turn == Turn::kOver) order_->Drop();
  }
  return Outcome::kDone;
}

Pass::Turn Pass::Serve(ShareNode& account, Plan& plan) {
  const uint64_t pass = context_.number();
  left_untried_ = JobOrderKey::Last();
  end_of_turn_ = account.has_own_share ? JobOrderKey::Last() : order_->EndOfTurn();
  const Served served =
      account.waiting.stalled_in == pass ? Served::kNo : ServeInOrder(account, plan);
  if (served == Served::kYes) return Turn::kPlan;
  // The account was ranked as if its preemptible head job were running already. That job has not
  // started, so the account may belong earlier in the order.
  if (served == Served::kNo && std::exchange(account.waiting.stalled_in, pass) != pass &&
      account.order.next_preemptible != nullptr) {
    order_->Reorder();
    return Turn::kAgain;
  }
  if (ServeByBackfill(account, plan)) return Turn::kPlan;
  const JobOrderKey rest = std::min(left_untried_, account.waiting.backfill_from);
  if (!(rest < JobOrderKey::Last())) return Turn::kOver;
  order_->ResumeAt(rest);
  return Turn::kAgain;
}

bool Pass::ServeReservations(Plan& plan) {
  while (!holders_.empty()) {
    ShareNode& account = *holders_.back().first;
    Reservation* own = account.blocked.ReservationOf(holders_.back().second);
    holders_.pop_back();
    if (own == nullptr || reserve_.ReleaseIfStale(*own) || IsRateLimited(account)) continue;
    const Candidate job{account, own->key, own->head, /*is_head=*/true, own};
    if (Allocate(job, plan) || (HasBorrowers(*own) && Preempt(job, plan))) return true;
  }
  return false;
}

// Jobs with a prediction go by deadline. One without has its deadline at its submission, or is a
// demand, whose place is its number.
bool Pass::GoesFirst(const Candidate& job) const {
  return job.account.waiting.by_deadline.first().id == job.key.id || job.HasReservation() ||
         job.head.lane->prediction.run_time == Duration() || context_.IsOverdue(job.head);
}

Pass::Served Pass::ServeInOrder(ShareNode& account, Plan& plan) {
  bool is_head = true;
  int lanes = 0;
  for (const auto& [key, head] : account.waiting.by_age) {
    if (++lanes > kLanesTriedInOrder) break;
    // The jobs behind the head job are left to backfill, unless they may preempt.
    if (!is_head && !preempt_.MayPreempt(account, key.urgency, nullptr)) break;
    if (const JobOrderKey place{key.urgency, key.priority, head.lane->deadline, key.id};
        lanes > 1 && end_of_turn_ < place) {
      left_untried_ = place;
      return Served::kLater;
    }
    const Candidate job{account, key, head, is_head, account.blocked.ReservationOf(key.id)};
    if (is_head && !GoesFirst(job) && allocate_.Fits(job, plan)) return Served::kLater;
    if (Allocate(job, plan) || Preempt(job, plan)) return Served::kYes;
    if (is_head && CanEverStart(account, job.pool_shape())) {
      reserve_.NoteBlocked(job);
      is_head = false;
    }
  }
  return Served::kNo;
}

bool Pass::ServeByBackfill(ShareNode& account, Plan& plan) {
  const std::optional<Candidate> job = Backfill(context_, account, allocate_, end_of_turn_, plan);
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
  pool_.rooms.NoteTaken();
  plan.account = &job.account;
  plan.lane = job.head.lane;
  plan.lane_key = *plan.lane->keys.find({job.key.id.number, job.key.id.index, job.key.priority});
  plan.is_claim = is_claim;
  if (is_claim) plan.terms.reset();
  if (!is_claim) plan.victims.clear();
  reserve_.NoteStart(job);
  plan.fair_share_exempt = false;
  if (job.own == nullptr || !job.shape().lead().preemptible) return;
  // A job that is larger than its account's fair share would be preempted at once, and would then
  // reserve the same nodes again, for ever.
  context_.NeedFairShares();
  plan.fair_share_exempt = IsAboveProtectedShare(
      DominantShare(SizeOf(plan.assignments), pool_.capacity), job.account.ShareHolder().fair,
      context_.cluster().policy().protected_fraction);
}

bool Pass::IsRateLimited(ShareNode& account) {
  const SteadyTime now = context_.now().steady;
  std::optional<SteadyTime> until = rate_.Delay(now);
  for (QueueState* queue = account.queue; queue != nullptr; queue = queue->parent)
    until = std::max(until, queue->rate.Delay(now));
  if (until) pool_.WakeAt(*until);
  pool_.has_rate_limited = pool_.has_rate_limited || until.has_value();
  if (std::exchange(account.rate_limited, until.has_value()) != until.has_value())
    MarkChanged(account);
  return until.has_value();
}

}  // namespace berth::scheduler
