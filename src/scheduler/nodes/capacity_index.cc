#include "scheduler/nodes/capacity_index.h"

namespace berth::scheduler {
namespace {

constexpr size_t kBlockEntries = 64;

}  // namespace

void CapacityIndex::Insert(const Entry& entry) {
  if (blocks_.empty()) {
    blocks_ = {{entry}};
    last_ = {entry};
    most_second_ = {entry.second};
    return;
  }
  const size_t at = std::min(BlockFor(entry), blocks_.size() - 1);
  std::vector<Entry>& block = blocks_[at];
  block.insert(std::ranges::lower_bound(block, entry), entry);
  last_[at] = block.back();
  most_second_[at] = std::max(most_second_[at], entry.second);
  if (block.size() < kBlockEntries) return;

  std::vector<Entry> upper(block.begin() + kBlockEntries / 2, block.end());
  block.resize(kBlockEntries / 2);
  blocks_.insert(blocks_.begin() + at + 1, std::move(upper));
  last_.emplace(last_.begin() + at);
  most_second_.emplace(most_second_.begin() + at);
  Summarize(at);
  Summarize(at + 1);
}

void CapacityIndex::Erase(const Entry& entry) {
  const size_t at = BlockFor(entry);
  std::vector<Entry>& block = blocks_[at];
  block.erase(std::ranges::lower_bound(block, entry));
  if (block.empty()) {
    blocks_.erase(blocks_.begin() + at);
    last_.erase(last_.begin() + at);
    most_second_.erase(most_second_.begin() + at);
  } else if (entry.second == most_second_[at]) {
    Summarize(at);
  } else {
    last_[at] = block.back();
  }
}

void CapacityIndex::Summarize(size_t at) {
  last_[at] = blocks_[at].back();
  most_second_[at] = std::ranges::max(blocks_[at], {}, &Entry::second).second;
}

}  // namespace berth::scheduler
