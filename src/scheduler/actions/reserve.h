// The action that reserves nodes and quotas for jobs that cannot start.
#pragma once

#include <span>
#include <vector>

#include "scheduler/actions/reservation_planner.h"

namespace berth::scheduler {

// Only this many of an account's first lanes can preempt, or get a reservation.
inline constexpr int kLanesTriedInOrder = 32;

// Whether the job is worth waiting for: the pool's usable nodes would hold it if they were empty,
// and on no node would it be larger than one of the account's quotas.
bool CanEverStart(const ShareNode& account, PoolShape& pool_shape);

// Lasts for one pass. A reservation of nodes is made only when another job is about to take
// resources that the blocked one could use. On a full cluster of equal jobs, none is ever needed.
// Planning has a budget, so in a large pool a reservation may be made, or moved, a moment late.
class ReserveAction {
 public:
  explicit ReserveAction(PassContext& pass);

  // Notes that the account's head job cannot start. If a quota blocks it, that is reserved at once.
  void NoteBlocked(const Candidate& job);
  // `starter` is about to start on these nodes. Reserves for the jobs that could use them and would
  // be overtaken: those of blocked accounts, and those that are overdue. Returns whether it made
  // any reservation.
  bool ReserveAheadOf(const Candidate& starter, std::span<const Assignment> assignments);

  // Call this when a job is about to start, or to claim its room.
  void NoteStart(const Candidate& job);

  // Moves each reservation to the best nodes, or ends it if it is no longer worth keeping. That is
  // due when nodes have been freed, and when its start has come without its room.
  void Replan(bool nodes_were_freed, std::span<NodeState* const> some_freed);
  // Ends the reservation if it should no longer be kept, and returns whether it did.
  bool ReleaseIfStale(Reservation& reservation);
  // Does the same for the quota reservations in and below `share`.
  void ReleaseStaleQuotas(ShareNode& share);

 private:
  struct Overtaken {
    ShareNode* account;
    // It comes before the starter in fair order. Otherwise its first job is overdue.
    bool is_ahead;
  };
  enum class Outcome : uint8_t { kUnaffected, kConsidered, kReserved };

  void ListOverdue(ShareNode& share);
  Outcome Consider(const Overtaken& overtaken, const Candidate& starter,
                   std::span<NodeState* const> nodes);
  bool Reserve(const Candidate& job, bool is_ahead, std::span<NodeState* const> nodes, Time before);
  bool HasTooManyRivals(const Candidate& job, bool within_share, Time start,
                        std::span<NodeState* const> nodes) const;
  bool IsWithinShare(const ShareNode& account);
  void NoteOverruns(const Reservation& reservation);
  void Apply(const Candidate& job, ReservationPlan plan, Reservation& reservation);
  void WakeForReplan(const Reservation& reservation);

  PassContext& pass_;
  Pool& pool_;
  std::vector<Overtaken> overtaken_;  // The accounts that have yet to be considered.
  bool has_listed_overdue_ = false;
  std::vector<Assignment> scratch_;
};

}  // namespace berth::scheduler
