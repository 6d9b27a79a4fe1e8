// The order in which a pass serves the accounts of a pool.
#pragma once

#include "scheduler/pool.h"

namespace berth::scheduler {

// Picks the next account by walking down the share tree. At each step it takes the child with the
// lowest ShareNode::Level, or in a tie the one whose job has the earlier deadline.
// OrderState::Place has the whole rule. It keeps its state in the tree, so a pool can have only one
// FairOrder at a time.
class FairOrder {
 public:
  // Starts with every account that has work waiting and is not cordoned.
  // `most_urgent` is the highest urgency of a job that may fit.
  FairOrder(Pool& pool, int32_t most_urgent);

  // The account to serve next, or null when none is left.
  ShareNode* Current() const;
  // Call this when the current account's usage or first job has changed.
  void Reorder();
  // Removes the current account for the rest of the pass.
  void Drop();

  // Accounts without shares of their own take turns in the order of their jobs. The current
  // account's turn ends at this key, where a sibling's begins. JobOrderKey::Last() for all others.
  JobOrderKey EndOfTurn() const;
  // Puts the current account back until the jobs before `key`, which is after EndOfTurn, have had
  // their turns.
  void ResumeAt(const JobOrderKey& key);

 private:
  bool Build(ShareNode& share);
  void UpdatePlace(ShareNode& share) const;
  void Update(bool keep);

  Pool& pool_;
  int32_t most_urgent_;
};

}  // namespace berth::scheduler
