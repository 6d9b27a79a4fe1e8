// The action that reserves nodes and quotas for head jobs that cannot start.
#pragma once

#include <span>
#include <vector>

#include "scheduler/actions/plan.h"

namespace berth::scheduler {

// Only this many of an account's first lanes can preempt, or get a reservation.
inline constexpr int kLanesTriedInOrder = 32;

// Whether the job is worth waiting for: the pool's usable nodes would hold it if they were empty,
// and on no node would it be larger than one of the account's quotas.
bool CanEverStart(const ShareNode& account, PoolShape& pool_shape);

// Lasts for one pass. A reservation of nodes is made only when another job is about to take
// resources that the blocked one could use. On a full cluster of equal jobs, none is ever needed.
class ReserveAction {
 public:
  explicit ReserveAction(PassContext& pass) : pass_(pass), pool_(pass.pool()) {}

  // Notes that the account's head job cannot start. If a quota blocks it, that is reserved at once.
  void NoteBlocked(const Candidate& job);
  // Another job is about to start on these nodes. Reserves for the blocked jobs that could use
  // them, and returns whether it made any reservation.
  bool ReserveAheadOf(std::span<const Assignment> assignments);

  // Moves each reservation to the best nodes, after these have been freed.
  void Replan(std::span<NodeState* const> freed);
  // Ends the reservation if it should no longer be kept, and returns whether it did.
  bool ReleaseIfStale(Reservation& reservation);
  // Does the same for the quota reservations in and below `share`.
  void ReleaseStaleQuotas(ShareNode& share);

 private:
  struct Blocked {
    ShareNode* account;
    JobOrderKey key;
    LaneHead head;
  };

  bool Reserve(const Blocked& job);

  PassContext& pass_;
  Pool& pool_;
  std::vector<Blocked> blocked_;  // The blocked head jobs that have no reservation yet.
};

}  // namespace berth::scheduler
