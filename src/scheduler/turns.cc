#include "scheduler/turns.h"

#include <algorithm>

#include "scheduler/accounts.h"

namespace berth::scheduler {
namespace {

constexpr auto kGoesAfter = [](const Share* a, const Share* b) { return b->place < a->place; };

}  // namespace

Turns::Turns(Pool& pool) : pool_(pool), most_urgent_(pool.prospects.most_urgent_open()) {
  Build(pool.root);
}

bool Turns::Build(Share& share) {
  share.heap.clear();
  if (share.wanted.count() == 0 || (share.queue != nullptr && share.queue->cordoned)) return false;
  for (const auto& child : share.children) {
    if (Build(*child)) share.heap.push_back(child.get());
  }
  if (share.heap.empty() && share.by_age.empty()) return false;
  std::ranges::make_heap(share.heap, kGoesAfter);
  Rank(share);
  return true;
}

// A preemptible job must not start only to be preempted by work that is waiting now. So it goes
// after more urgent work, and counts in its share already.
void Turns::Rank(Share& share) const {
  if (share.heap.empty()) {
    const auto& [turn, waiting] = *share.by_age.begin();
    // Its turn comes after those of other accounts, which leaves time to fetch it.
    __builtin_prefetch(waiting.lane);
    const Shape& shape = *waiting.prospect->shape;
    const bool preemptible = shape.lead().preemptible;
    // A job that cannot start must get its turn, to be given a reservation.
    const bool may_start = waiting.prospect->open && turn.id != share.blocked;
    share.place = {
        .deference = preemptible ? std::max<int64_t>(int64_t{most_urgent_} - turn.urgency, 0) : 0,
        .head = turn.id};
    share.next_preemptible = preemptible && may_start ? &shape : nullptr;
  } else {
    share.place = share.heap.front()->place;
    share.next_preemptible = share.heap.front()->next_preemptible;
  }
  const Shape* next = share.next_preemptible;
  share.place.level = next != nullptr ? share.LevelWith(next->total) : share.Level();
}

Share* Turns::Current() const {
  Share* share = &pool_.root;
  while (!share->heap.empty()) share = share->heap.front();
  return share == &pool_.root ? nullptr : share;
}

void Turns::Reorder() { Update(/*keep=*/!Current()->by_age.empty()); }

void Turns::Drop() { Update(/*keep=*/false); }

void Turns::Update(bool keep) {
  for (Share* share = Current(); share->parent != nullptr; share = share->parent) {
    std::vector<Share*>& heap = share->parent->heap;
    std::ranges::pop_heap(heap, kGoesAfter);
    if (keep) {
      Rank(*share);
      std::ranges::push_heap(heap, kGoesAfter);
    } else {
      heap.pop_back();
    }
    keep = !heap.empty();
  }
}

}  // namespace berth::scheduler
