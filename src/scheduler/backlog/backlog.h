#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <memory>
#include <string>
#include <vector>

#include "scheduler/actions/offer.h"
#include "scheduler/backlog/grants.h"
#include "scheduler/nodes/cluster.h"

namespace berth::scheduler {

// The order of work within a lane.
struct Rank {
  static Rank Of(const Job& job) { return {job.submission->number, job.index, job.priority()}; }

  JobId id() const { return {number, index}; }
  bool operator<(const Rank& other) const {
    return std::tie(other.priority, number, index) < std::tie(priority, other.number, other.index);
  }

  uint64_t number = 0;
  uint32_t index = 0;
  int32_t priority = 0;
};

// One party's work of one shape. Only the first of it needs to be tried.
struct Lane {
  absl::btree_set<Rank> ranks;
  int64_t count = 0;  // Of jobs or gangs. One rank can stand for many.
  ShapeState* known = nullptr;
  Tenant* tenant = nullptr;
  int32_t pins = 0;  // It is kept, even when empty, while this is above 0.
  bool to_sweep = false;
};

struct ShapeState {
  Shape shape;
  absl::InlinedVector<std::unique_ptr<PoolShape>, 1> in_pools;
  absl::btree_map<uint64_t, std::unique_ptr<Lane>> lanes;  // By the party's id.
  std::unique_ptr<NodePreferences> preferences;            // Set for a demand, and only then.
  std::unique_ptr<OfferState> offer_state;                 // Set if it takes offers.
  std::string key;
  absl::InlinedVector<std::shared_ptr<NodeFilter>, 1> filters;  // For each part.
  uint64_t filters_version = 0;
};

// The order of a lane's first job among its account's: by age, or by time limit and then age.
JobOrderKey OrderKeyOf(const Lane& lane, bool by_length);

// The work that waits, in lanes. It keeps each lane's first job in its account's lines, in every
// pool where the shape could fit.
class Backlog {
 public:
  explicit Backlog(Cluster& cluster) : cluster_(cluster) {}

  // Both make the lane if it is missing. It lasts until a Sweep finds it empty.
  Lane& LaneFor(const Template& shared);
  // With wishes, `key` must be the demand's own.
  Lane& LaneFor(const Template& shared, const Shape& shape, const std::string& key,
                std::unique_ptr<NodePreferences> preferences = nullptr);

  // A demand's rank stays until its count is 0. Work that leaves loses what was held for it.
  void Add(Lane& lane, Rank rank, int64_t count);
  void Remove(Lane& lane, Rank rank, int64_t count);
  void Unpin(Lane& lane);

  // These two must not be called during a pass.
  void Sweep();
  // After nodes have been described: works out again where each shape could fit.
  void Reassign();

 private:
  void FindPools(ShapeState& known);
  void NoteIfUnused(Lane& lane);
  void ReleaseReservations(ShareNode& account, JobId id);

  Cluster& cluster_;
  StringMap<std::unique_ptr<ShapeState>> shapes_;
  std::vector<Lane*> unused_;
};

}  // namespace berth::scheduler
