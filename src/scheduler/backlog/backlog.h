// The waiting jobs, gangs and demands, grouped so that the scheduler need not look at each of them.
// Those of one tenant that have the same shape form a lane. If the first of a lane cannot start,
// neither can the others, so a million equal jobs cost one try.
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

// One entry of a lane: a job record, a gang or a demand. The least key goes first: the highest
// priority, and then the oldest.
struct LaneKey {
  static LaneKey Of(const Job& job) { return {job.submission->number, job.index, job.priority()}; }

  JobId id() const { return {number, index}; }
  bool operator<(const LaneKey& other) const {
    return std::tie(other.priority, number, index) < std::tie(priority, other.number, other.index);
  }

  uint64_t number = 0;
  uint32_t index = 0;
  int32_t priority = 0;
};

// The waiting work of one tenant that has one shape.
struct Lane {
  absl::btree_set<LaneKey> keys;
  int64_t count = 0;  // Jobs, gangs or wanted grants. One key can stand for many, as for an array.
  ShapeState* shape_state = nullptr;
  Tenant* tenant = nullptr;
  int32_t pins = 0;  // Claims and demands that point to the lane. Sweep keeps a pinned lane.
  bool to_sweep = false;
};

// What the backlog keeps for one shape. Each demand has a shape of its own.
struct ShapeState {
  Shape shape;
  absl::InlinedVector<std::unique_ptr<PoolShape>, 1> in_pools;
  absl::btree_map<uint64_t, std::unique_ptr<Lane>> lanes;  // By Tenant::id.
  std::unique_ptr<NodePreferences> preferences;            // Set only for a demand.
  std::unique_ptr<OfferState> offer_state;                 // Set only if it takes offers.
  std::string key;
  absl::InlinedVector<std::shared_ptr<NodeFilter>, 1> filters;  // For each part.
  // The sum of the filters' versions when `in_pools` was computed.
  uint64_t filters_version = 0;
};

// The key of the lane's first job in its account's JobOrder. With `by_length`, the key includes the
// time limit, as backfill needs. The lane must not be empty.
JobOrderKey OrderKeyOf(const Lane& lane, bool by_length);

// Owns the shapes and their lanes. In every pool where a shape could fit, it lists the first job of
// each lane in the WaitingJobs of the tenant's account, and counts the lane as pending there.
class Backlog {
 public:
  explicit Backlog(Cluster& cluster) : cluster_(cluster) {}

  // The lane for a job with this template, created if need be. The reference is valid until a Sweep
  // finds the lane empty and not pinned.
  Lane& LaneFor(const Template& shared);
  // The same for a gang or a demand, whose shape `key` identifies. Only a demand has `preferences`,
  // and its key must be unique to it.
  Lane& LaneFor(const Template& shared, const Shape& shape, const std::string& key,
                std::unique_ptr<NodePreferences> preferences = nullptr);

  // Add or remove an entry that stands for `count` jobs. A demand can be removed in part, and keeps
  // its entry until its lane's count is 0. Remove also releases what was reserved for the entry.
  void Add(Lane& lane, LaneKey lane_key, int64_t count);
  void Remove(Lane& lane, LaneKey lane_key, int64_t count);
  void Unpin(Lane& lane);

  // Destroys the lanes and shapes that are no longer used. Must not be called during a pass.
  void Sweep();
  // Works out again in which pools each shape could fit, after nodes have been added or changed.
  // Must not be called during a pass.
  void UpdatePools();

 private:
  void FindPools(ShapeState& shape_state);
  void NoteIfUnused(Lane& lane);
  void ReleaseReservations(ShareNode& account, JobId id);

  Cluster& cluster_;
  StringMap<std::unique_ptr<ShapeState>> shapes_;
  std::vector<Lane*> unused_;
};

}  // namespace berth::scheduler
