#include "scheduler/backlog/fit_cache.h"

#include <algorithm>

namespace berth::scheduler {

bool FitCache::Summary::MayFit(const NodeState& node) const {
  const Resources& free = node.Free().amounts;
  return cpu_millis <= free.cpu_millis && memory_bytes <= free.memory_bytes &&
         gpu_millis <= free.gpu_millis && (filter == nullptr || filter->Has(node.id()));
}

void FitCache::Add(PoolShape& pool_shape) {
  Summary summary{
      .urgency = pool_shape.shape->lead().urgency,
      .filter = pool_shape.parts.size() == 1 ? pool_shape.parts.front().filter : nullptr,
      .is_gang = pool_shape.shape->members > 1};
  for (const PoolShape::Part& part : pool_shape.parts) {
    summary.cpu_millis = std::min(summary.cpu_millis, part.needs->resources.cpu_millis);
    summary.memory_bytes = std::min(summary.memory_bytes, part.least_memory);
    summary.gpu_millis = std::min<int64_t>(summary.gpu_millis, part.needs->resources.gpu_millis);
  }
  // An offer can consist of resources that are set aside for its queue, or displace another offer.
  // So it may be possible on a node with nothing free.
  if (pool_shape.shape->takes_offers) {
    summary.cpu_millis = summary.memory_bytes = 0;
    of_offers_.push_back(&pool_shape);
  }
  pool_shape.slot = all_.size();
  all_.push_back(&pool_shape);
  summaries_.push_back(summary);
  Open(pool_shape.slot, std::nullopt);
}

void FitCache::Remove(PoolShape& pool_shape) {
  Close(pool_shape);
  if (pool_shape.shape->takes_offers) std::erase(of_offers_, &pool_shape);
  Swap(pool_shape.slot, all_.size() - 1);
  all_.pop_back();
  summaries_.pop_back();
}

void FitCache::Close(PoolShape& pool_shape) {
  if (pool_shape.may_fit) Close(pool_shape.slot);
}

void FitCache::Open(size_t slot, std::optional<uint64_t> failed_at) {
  all_[slot]->may_fit = true;
  all_[slot]->failed_at = summaries_[slot].failed_at = failed_at;
  open_urgencies_.Add(summaries_[slot].urgency, 1);
  Swap(slot, open_count_++);
}

void FitCache::Close(size_t slot) {
  all_[slot]->may_fit = false;
  open_urgencies_.Add(summaries_[slot].urgency, -1);
  Swap(slot, --open_count_);
}

void FitCache::Swap(size_t one, size_t other) {
  std::swap(summaries_[one], summaries_[other]);
  std::swap(all_[one], all_[other]);
  all_[one]->slot = one;
  all_[other]->slot = other;
}

bool FitCache::Reopen(std::optional<std::span<NodeState* const>> freed, uint64_t freed_count) {
  const size_t before = open_count_;
  while (!freed && open_count_ < all_.size()) Open(open_count_, freed_count);
  for (const NodeState* node : freed.value_or(std::span<NodeState* const>())) {
    for (size_t at = open_count_; at < all_.size() && node->IsUsable(); ++at) {
      if (summaries_[at].MayFit(*node)) Open(at, freed_count);
    }
  }
  return open_count_ > before;
}

void FitCache::ReopenOffers() {
  for (PoolShape* pool_shape : of_offers_) {
    Close(*pool_shape);
    Open(pool_shape->slot, std::nullopt);
  }
}

void FitCache::CloseUnfit(const NodeIndexes& indexes) {
  for (size_t at = open_count_; at-- > 0;) {
    const Summary& summary = summaries_[at];
    const auto may_fit = [&](const NodeState* node) { return summary.MayFit(*node); };
    const auto freed = summary.is_gang ? std::nullopt : indexes.FreedSince(summary.failed_at);
    if (freed && std::ranges::none_of(*freed, may_fit)) Close(at);
  }
}

}  // namespace berth::scheduler
