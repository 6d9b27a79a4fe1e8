#include "scheduler/actions/backfill.h"

#include <algorithm>

#include "scheduler/feasibility/quota.h"

namespace berth::scheduler {
namespace {

// When something last changed that could let a job of the account start on a node that has not
// been freed, by Pool::clock.
uint64_t LastUnblocked(const ShareNode& account) {
  uint64_t time = account.pool->reconfigured_at;
  for (const ShareNode* share : QuotaNodes(account)) time = std::max(time, share->quota_freed_at);
  return time;
}

// What the quotas that count all classes leave for one job of the account.
FitVector QuotaLimit(const ShareNode& account) {
  FitVector limit = FitVector::Unlimited();
  for (const ShareNode* share : QuotaNodes(account)) {
    for (const Quota& quota : share->quotas) {
      const auto lower = [&](std::string_view resource, FitVector::Dimension dimension) {
        if (quota.resource != resource || !quota.priority_class.empty()) return;
        const int64_t left = std::max<int64_t>(Headroom(quota, Horizon::Kind::kNow), 0);
        limit.Set(dimension, std::min(limit.values.at(dimension), static_cast<float>(left)));
      };
      lower(kCpu, FitVector::kCpu);
      lower(kMemory, FitVector::kMemory);
      lower(kGpu, FitVector::kGpu);
      // With no job left, nothing that needs a CPU has to be tried.
      if (Headroom(quota, Horizon::Kind::kNow) <= 0) lower(kRunningJobs, FitVector::kCpu);
    }
  }
  return limit;
}

}  // namespace

std::optional<Candidate> Backfill(PassContext& pass, ShareNode& account, AllocateAction& allocate,
                                  const JobOrderKey& until, Plan& plan) {
  Pool& pool = pass.pool();
  WaitingJobs& waiting = account.waiting;
  const uint64_t last = std::exchange(waiting.backfill_at, pool.clock);
  if (last < LastUnblocked(account)) {
    waiting.exhausted_at.reset();
    waiting.backfill_from = JobOrderKey::First();
  }
  if (last < pool.freed_at) waiting.backfill_from = JobOrderKey::First();
  if (!(waiting.backfill_from < JobOrderKey::Last())) return std::nullopt;

  const FitVector limit = QuotaLimit(account);
  for (bool after = false;; after = true) {
    const Rooms& rooms =
        pool.rooms.Since(waiting.exhausted_at, pass.cluster(), pool, pass.now().wall);
    const auto* entry = waiting.by_deadline.Find({waiting.backfill_from, after, rooms, limit});
    if (entry == nullptr) break;
    waiting.backfill_from = entry->key;
    if (until < entry->key) return std::nullopt;
    const Candidate job{account, entry->key.ByAge(), entry->head, /*is_head=*/false,
                        account.blocked.ReservationOf(entry->key.id)};
    if (allocate.Try(job, plan)) return job;
    if (entry->untried) {
      waiting.by_deadline.MarkTried(waiting.backfill_from);
    } else {
      pool.rooms.NoteWastedTry();
    }
  }
  waiting.backfill_from = JobOrderKey::Last();
  waiting.exhausted_at = pool.indexes.freed_seen();
  return std::nullopt;
}

}  // namespace berth::scheduler
