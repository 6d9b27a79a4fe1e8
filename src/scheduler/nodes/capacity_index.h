// An index for finding the nodes that have enough of two resources.
#pragma once

#include <algorithm>
#include <compare>
#include <vector>

#include "model/state.h"

namespace berth::scheduler {

// Nodes sorted by two amounts that they have left, such as CPU (`first`) and memory (`second`). A
// search skips whole blocks of nodes that have too little of the second, so it stays quick when
// memory runs out before CPUs do.
class CapacityIndex {
 public:
  struct Entry {
    int64_t first = 0;
    int64_t second = 0;
    NodeId node = 0;

    auto operator<=>(const Entry&) const = default;
  };

  bool empty() const { return blocks_.empty(); }

  void Insert(const Entry& entry);
  // The entry must be present.
  void Erase(const Entry& entry);

  // Calls `visit(NodeId)`, in ascending order, for the nodes with at least these amounts, until it
  // returns false.
  template <class Visit>
  void Ascend(int64_t first, int64_t second, Visit visit) const {
    const Entry least{first, second, 0};
    for (size_t at = BlockFor(least); at < blocks_.size(); ++at) {
      if (most_second_[at] < second) continue;
      const std::vector<Entry>& block = blocks_[at];
      auto entry = block.front() < least ? std::ranges::lower_bound(block, least) : block.begin();
      for (; entry != block.end(); ++entry) {
        if (entry->second >= second && !visit(entry->node)) return;
      }
    }
  }

  // Calls `visit(NodeId)` for all nodes in descending order, until it returns false.
  template <class Visit>
  void Descend(Visit visit) const {
    for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
      for (auto entry = block->rbegin(); entry != block->rend(); ++entry) {
        if (!visit(entry->node)) return;
      }
    }
  }

 private:
  // The first block whose last entry is not below this one.
  size_t BlockFor(const Entry& entry) const {
    return std::ranges::lower_bound(last_, entry) - last_.begin();
  }
  void Summarize(size_t at);

  // For each block: its entries, its last entry, and its largest `second`. No block is empty.
  std::vector<std::vector<Entry>> blocks_;
  std::vector<Entry> last_;
  std::vector<int64_t> most_second_;
};

}  // namespace berth::scheduler
