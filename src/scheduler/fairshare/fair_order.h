#pragma once

#include "scheduler/pool.h"

namespace berth::scheduler {

// Whose turn it is during one pass over a pool. At each step down the tree the child with the
// lowest level goes first, and between equals the one with the older job.
class FairOrder {
 public:
  // Starts with every account that has work waiting and is not cordoned.
  explicit FairOrder(Pool& pool);

  // Null when none is left.
  ShareNode* Current() const;
  // The current account's usage or first job has changed.
  void Reorder();
  // It has no further turn in this pass.
  void Drop();

 private:
  bool Build(ShareNode& share);
  void Rank(ShareNode& share) const;
  void Update(bool keep);

  Pool& pool_;
  int32_t most_urgent_;
};

}  // namespace berth::scheduler
