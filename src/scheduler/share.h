// The tree over which a pool is divided: queues, their subqueues, and their users.
#pragma once

#include <absl/container/btree_map.h>

#include <limits>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "scheduler/fair_share.h"
#include "scheduler/shape.h"
#include "scheduler/site.h"

namespace berth::scheduler {

struct KnownQueue;
struct Lane;
struct Prospect;

// The order of work within an account.
struct Turn {
  static Turn First() { return {INT32_MAX, INT32_MAX}; }
  static Turn Last() { return {INT32_MIN, INT32_MIN, Duration::max(), {UINT64_MAX}}; }

  bool Outranks(const Turn& other) const {
    return std::tie(urgency, priority) > std::tie(other.urgency, other.priority);
  }
  bool operator<(const Turn& other) const {
    return std::tie(other.urgency, other.priority, length, id) <
           std::tie(urgency, priority, other.length, other.id);
  }

  int32_t urgency = 0;
  int32_t priority = 0;
  Duration length{};  // Zero in an order by age.
  JobId id;
};

// The first job of a lane, in one pool.
struct Waiting {
  Lane* lane = nullptr;
  Prospect* prospect = nullptr;
};
using Line = absl::btree_map<Turn, Waiting>;

// What can be taken back, in the order in which it is looked at: grants, then the least urgent and
// youngest runs.
struct VictimOrder {
  static constexpr int64_t kGrantTier = std::numeric_limits<int64_t>::min();
  static VictimOrder Of(const Occupant& occupant);

  bool operator<(const VictimOrder& other) const {
    return std::tie(tier, other.since, other.id) < std::tie(other.tier, since, id);
  }

  int64_t tier = 0;
  Time since = Time::max();
  JobId id{UINT64_MAX};
};

// Jobs wait and run in the leaves, which are called accounts: a queue's own jobs, or one user's in
// a queue whose users share equally.
struct Share {
  // Where it stands among its siblings. The least goes first.
  struct Place {
    int64_t deference = 0;  // Above 0 if its next job would at once be preempted by another's.
    double level = 0;
    JobId head;

    auto operator<=>(const Place&) const = default;
  };

  double DominantShare() const;
  // Its dominant share over its weight, which fairness makes equal among siblings.
  double Level() const { return DominantShare() / weight; }
  double LevelWith(const Resources& more) const;
  bool IsUnder(const Share& ancestor) const;

  Pool* pool = nullptr;
  Share* parent = nullptr;
  KnownQueue* queue = nullptr;  // Null for the pool's.
  ShareKind kind = ShareKind::kPool;
  bool unpublished = false;
  int depth = 0;
  double weight = 1;

  // Of all that is below it. Claims and grants count as used, and runs that are leaving do not.
  Resources used;
  Wanted wanted;
  int64_t preemptible = 0;
  int64_t grants = 0;
  std::vector<Quota> quotas;
  uint64_t eased_at = 0;  // By the pool's clock, when one of them last gained room.

  // Set by Turns, for one pass.
  Place place;
  const Shape* next_preemptible = nullptr;
  std::vector<Share*> heap;

  // Set by UpdateFairShares.
  double usable = 0;
  double fair = 0;
  // The children that have preemptible runs and are not protected, by level from the highest down.
  std::vector<std::pair<double, const Share*>> exposed;
  double granted_level = 0;  // The highest of a child that has grants.

  // The rest is for accounts.
  Line by_age;
  Line by_length;  // Empty while none of its lanes has had a time limit.
  absl::btree_map<VictimOrder, Site*> victims;
  Reservation* reservation = nullptr;
  // Its first job that could start and cannot now, and when that was found by the pool's clock.
  JobId blocked;
  uint64_t blocked_at = 0;
  uint64_t awaited_in = 0;      // The last pass that noted it as due for a reservation.
  uint64_t crowded_out_at = 0;  // When other reservations left no nodes for that job.
  bool rate_limited = false;
  JobId keeping;            // The job for which it keeps quotas.
  uint64_t stalled_in = 0;  // The last pass in which no job could start in its turn.
  // Nothing before `resume` could backfill, as of `resume_at` by the pool's clock.
  Turn resume;
  uint64_t resume_at = 0;

  std::string user;
  std::vector<std::unique_ptr<Share>> children;
};

// Counts an occupant in (1) or out (-1) of its account, and of all above that.
void Charge(const Occupant& occupant, Site& site, int sign);
// Counts it in the quotas of one share.
void ChargeQuotas(const Occupant& occupant, Share& share, int sign);
void AddWanted(Share& account, const Shape& shape, int64_t times);
// Notes that the outlook has to be told of it.
void MarkChanged(Share& share);

// Sets `fair` and the levels throughout the pool.
void UpdateFairShares(Pool& pool, double protected_fraction);
// Whether so much of the pool is more than what is safe from preemption for fairness.
bool IsExposed(double dominant_share, double fair, double protected_fraction);

}  // namespace berth::scheduler
