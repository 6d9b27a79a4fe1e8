#include "scheduler/fairshare/fair_order.h"

#include <algorithm>

#include "base/prefetch.h"
#include "scheduler/fairshare/tenants.h"

namespace berth::scheduler {
namespace {

constexpr auto kGoesAfter = [](const ShareNode* a, const ShareNode* b) {
  return a->has_own_share ? b->order.place < a->order.place : b->order.next < a->order.next;
};

// A pass visits the first job of every account, which is a chain of cache misses. Following all of
// the chains at once, link by link, lets the misses overlap.
void PrefetchHeads(const ShareNode& parent) {
  const auto for_each_head = [&](auto visit) {
    for (const auto& child : parent.children) {
      if (child->pending.count() > 0 && !child->waiting.by_age.empty())
        visit(child->waiting.by_age.begin()->second);
    }
  };
  for (const auto& child : parent.children) {
    if (child->pending.count() > 0) PrefetchObject(*child);
  }
  for_each_head([](const LaneHead& head) { PrefetchObject(head); });
  for_each_head([](const LaneHead& head) {
    __builtin_prefetch(head.lane);
    PrefetchObject(*head.pool_shape);
  });
  for_each_head([](const LaneHead& head) {
    PrefetchObject(*head.pool_shape->shape);
    __builtin_prefetch(head.pool_shape->parts.front().needs);
  });
}

}  // namespace

FairOrder::FairOrder(Pool& pool, int32_t most_urgent) : pool_(pool), most_urgent_(most_urgent) {
  Build(pool.root);
}

// Builds the heaps in and below `share`. Returns whether any account there is to be served.
bool FairOrder::Build(ShareNode& share) {
  share.order.heap.clear();
  if (share.pending.count() == 0 || share.IsCordoned()) return false;
  if (!share.has_own_share) share.order.tried_until = JobOrderKey::First();
  PrefetchHeads(share);
  for (const auto& child : share.children) {
    if (Build(*child)) share.order.heap.push_back(child.get());
  }
  if (share.order.heap.empty() && share.waiting.by_age.empty()) return false;
  std::ranges::make_heap(share.order.heap, kGoesAfter);
  UpdatePlace(share);
  return true;
}

// A preemptible job should not start only to be preempted by a job that is waiting already. So it
// goes after more urgent jobs, and its account is placed as if the job were running.
void FairOrder::UpdatePlace(ShareNode& share) const {
  if (share.order.heap.empty()) {
    const auto& [key, head] = *share.waiting.by_age.begin();
    const bool preemptible = head.preemptible;
    // A job that cannot start is not counted as running. That would move its account back, and the
    // job might never be tried, and so never get a reservation.
    const bool counts = preemptible && key.id != share.blocked.job &&
                        MayFit(*head.pool_shape, head.pool_shape->failure);
    const JobOrderKey& next = share.waiting.by_deadline.first();
    share.order.place = {
        .deference = preemptible ? std::max<int64_t>(int64_t{most_urgent_} - key.urgency, 0) : 0,
        .deadline = next.deadline,
        .head = next.id};
    if (!share.has_own_share) share.order.next = std::max(next, share.order.tried_until);
    share.order.next_preemptible = counts ? head.pool_shape->shape : nullptr;
  } else {
    share.order.place = share.order.heap.front()->order.place;
    share.order.next_preemptible = share.order.heap.front()->order.next_preemptible;
  }
  const Shape* next = share.order.next_preemptible;
  share.order.place.level = next != nullptr ? share.LevelWith(next->total) : share.Level();
}

ShareNode* FairOrder::Current() const {
  ShareNode* share = &pool_.root;
  while (!share->order.heap.empty()) share = share->order.heap.front();
  return share == &pool_.root ? nullptr : share;
}

void FairOrder::Reorder() { Update(/*keep=*/!Current()->waiting.by_age.empty()); }

void FairOrder::Drop() { Update(/*keep=*/false); }

JobOrderKey FairOrder::EndOfTurn() const {
  JobOrderKey end = JobOrderKey::Last();
  const ShareNode& account = *Current();
  if (account.has_own_share) return end;
  // The second of a heap is one of the two children of its first.
  const std::vector<ShareNode*>& heap = account.parent->order.heap;
  for (size_t at = 1; at < heap.size() && at <= 2; ++at) end = std::min(end, heap[at]->order.next);
  return end;
}

void FairOrder::ResumeAt(const JobOrderKey& key) {
  Current()->order.tried_until = key;
  Reorder();
}

// Reorders the heaps from the current account up to the root. Unless `keep`, the account is
// removed, and so is each ancestor that has no other child left.
void FairOrder::Update(bool keep) {
  for (ShareNode* share = Current(); share->parent != nullptr; share = share->parent) {
    std::vector<ShareNode*>& heap = share->parent->order.heap;
    std::ranges::pop_heap(heap, kGoesAfter);
    if (keep) {
      UpdatePlace(*share);
      std::ranges::push_heap(heap, kGoesAfter);
    } else {
      heap.pop_back();
    }
    keep = !heap.empty();
  }
}

}  // namespace berth::scheduler
