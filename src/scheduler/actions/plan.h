// What the actions of a pass work on, and what they produce.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "scheduler/actions/offer.h"
#include "scheduler/actions/victims.h"
#include "scheduler/backlog/backlog.h"

namespace berth::scheduler {

// The first job of a lane, as a pass tries it.
struct Candidate {
  PoolShape& pool_shape() const { return *head.pool_shape; }
  const Shape& shape() const { return *head.pool_shape->shape; }
  // See QuotaRequest::ignores_reservations.
  bool HasReservation() const;
  PlacementTerms Terms(Time now) const;
  // See LaneKey. Only for a shape that insists.
  Time InsistsUntil() const {
    return head.lane->keys.find({key.id.number, key.id.index, key.priority})->insists_until;
  }

  ShareNode& account;
  JobOrderKey key;
  LaneHead head;
  // It is the account's head job: its first, in order, that the usable nodes could hold.
  bool is_head = false;
  Reservation* own = nullptr;  // Set if it is tried as the holder of this reservation.
};

// What is to be done for a candidate.
struct Plan {
  ShareNode* account = nullptr;
  Lane* lane = nullptr;
  LaneKey lane_key;
  std::vector<Assignment> assignments;  // One for each member, in the order of the shape's parts.
  // The job does not start now, but once `victims` and the runs that are terminating have gone.
  bool is_claim = false;
  std::vector<Victim> victims;
  std::optional<PlacementTerms> terms;  // Those on which it starts now. Nothing for a claim.
  std::optional<Offer> offer;           // For a demand that takes offers. It has one assignment.
  // See Placement for these two.
  bool fair_share_exempt = false;
  stored::PreemptionKind made_room_by = stored::PREEMPTION_KIND_UNSPECIFIED;
};

// What the actions of one pass have in common.
class PassContext {
 public:
  PassContext(Cluster& cluster, Pool& pool, Now now)
      : cluster_(cluster), pool_(pool), now_(now), number_(pool.Tick()) {}

  Cluster& cluster() const { return cluster_; }
  Pool& pool() const { return pool_; }
  Now now() const { return now_; }
  uint64_t number() const { return number_; }

  bool IsOverdue(const LaneHead& head) const {
    return now_.wall - head.waits_since >= cluster_.policy().patience;
  }
  // Makes a pass due at this wall-clock time.
  void WakeAt(Time time) const { pool_.WakeAt(now_.steady + (time - now_.wall)); }

  // Call this before reading a fair share. Most passes need none, and the others compute them once.
  void NeedFairShares() {
    if (!std::exchange(has_fair_shares_, true))
      UpdateFairShares(pool_, cluster_.policy().protected_fraction);
  }

 private:
  Cluster& cluster_;
  Pool& pool_;
  Now now_;
  uint64_t number_;
  bool has_fair_shares_ = false;
};

}  // namespace berth::scheduler
