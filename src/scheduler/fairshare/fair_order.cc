#include "scheduler/fairshare/fair_order.h"

#include <algorithm>

#include "scheduler/fairshare/tenants.h"

namespace berth::scheduler {
namespace {

constexpr auto kGoesAfter = [](const ShareNode* a, const ShareNode* b) {
  return b->order.place < a->order.place;
};

}  // namespace

FairOrder::FairOrder(Pool& pool) : pool_(pool), most_urgent_(pool.fit_cache.most_urgent_open()) {
  Build(pool.root);
}

// Builds the heaps in and below `share`. Returns whether any account there is to be served.
bool FairOrder::Build(ShareNode& share) {
  share.order.heap.clear();
  if (share.pending.count() == 0 || share.IsCordoned()) return false;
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
    // Other accounts are usually served first, which leaves time for the prefetch.
    __builtin_prefetch(head.lane);
    const Shape& shape = *head.pool_shape->shape;
    const bool preemptible = shape.lead().preemptible;
    // A job that cannot start is not counted as running. That would move its account back, and the
    // job might never be tried, and so never get a reservation.
    const bool may_start = head.pool_shape->may_fit && key.id != share.blocked.job;
    share.order.place = {
        .deference = preemptible ? std::max<int64_t>(int64_t{most_urgent_} - key.urgency, 0) : 0,
        .head = key.id};
    share.order.next_preemptible = preemptible && may_start ? &shape : nullptr;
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
