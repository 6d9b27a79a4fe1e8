// The scheduler's side of demands and grants, by which front ends such as Mesos and YARN get
// resources before they have jobs. grants.h has the types that front ends see.
#pragma once

#include <absl/container/btree_map.h>

#include <memory>
#include <vector>

#include "scheduler/backlog/claims.h"

namespace berth::scheduler {

// Owns the demands and the outstanding grants. A demand waits in a lane, as a job does. A grant is
// a tenancy on its node until it is released or revoked.
class Demands {
 public:
  // An outstanding grant, with the objects that its tenancy points to.
  struct GrantState {
    Grant grant;
    std::shared_ptr<const Template> shared;
    std::unique_ptr<OfferInfo> offer;  // Set for an offer.
  };

  Demands(Cluster& cluster, Backlog& backlog, Claims& claims, TokenBucket& rate)
      : cluster_(cluster), backlog_(backlog), claims_(claims), rate_(rate) {}

  // Adds a demand for `count` grants. It has the place in order of a job with the submission number
  // `number`. The template gives its queue, owner, priority and requirements. With `terms`, it
  // takes offers.
  DemandId Add(std::shared_ptr<const Template> shared, int64_t count, NodePreferences preferences,
               uint64_t number, const std::optional<OfferTerms>& terms);
  // Sets how many more grants the demand wants. False if there is no such demand.
  bool SetCount(DemandId id, int64_t count);
  // Removes the demand, but not the grants that it has been given. False if there is no such
  // demand.
  bool Remove(DemandId id);

  // Replaces the sizes that the demand has declined on the node. It gets no offer there that fits
  // within one of them. False if no demand that takes offers has this id.
  bool SetDeclined(DemandId id, NodeId node, std::vector<OfferSize> sizes);
  // Sets OfferTerms::yields for the demand's future offers. False as for SetDeclined.
  bool SetYields(DemandId id, bool yields);

  // Whether there is no demand and no grant.
  bool empty() const { return demands_.empty() && grants_.empty(); }

  // Null if there is no such grant. The pointer is valid until a grant is added or removed.
  const GrantState* FindGrant(GrantId id) const;
  // Lets any job take the offer's resources from now on: see OfferInfo::yields. False if there is
  // no such offer.
  bool Yield(GrantId id);
  // Charges the rate limits for jobs that start from an offer. Does nothing for other grants, which
  // were charged when they were made.
  void CountStartsFrom(const GrantState& state, int64_t starts);
  // How many jobs the limits on jobs allow to start from `grants` grants that are like this one.
  int64_t JobsAllowed(const GrantState& state, int64_t grants);
  // Ends the grant and frees its resources. False if there is no such grant.
  bool Release(GrantId id);
  // The grants that have been made or revoked since the last call, in order.
  std::vector<GrantChange> TakeChanges() { return std::exchange(changes_, {}); }

  // The remaining methods are for the scheduler itself.
  static bool IsDemand(const Lane& lane) { return lane.shape_state->preferences != nullptr; }
  // These two give the lane's demand a grant now, or a claim that will lead to a grant.
  void GrantNow(Lane& lane, LaneKey lane_key, const Assignment& assignment, Time now);
  void ClaimFor(Lane& lane, LaneKey lane_key, const Assignment& assignment, Time now);
  // Makes the offer, and revokes those that it displaces. The demand then waits again, behind the
  // jobs with submission numbers up to `number`.
  void GrantOffer(Lane& lane, LaneKey lane_key, const Offer& offer, uint64_t number, Time now);
  // Releases the grant that has this tenancy id, and reports that through TakeChanges.
  void Revoke(JobId tenancy);
  void RevokeCordonedOffers();
  void RevokeOn(const NodeState& node);
  void RemoveQueue(const std::string& queue);
  // Moves the queue's demands to their new lanes, after its tenants have changed.
  void Requeue(const std::string& queue);

 private:
  struct Demand {
    std::shared_ptr<const Template> shared;
    Lane* lane = nullptr;
    LaneKey lane_key;
  };

  void Resize(Demand& demand, int64_t count);
  LaneKey NewLaneKey(DemandId id, uint64_t number, int32_t priority);
  OfferState* FindOfferState(DemandId id);
  void AddGrant(GrantState state, Time now);

  Cluster& cluster_;
  Backlog& backlog_;
  Claims& claims_;
  TokenBucket& rate_;
  absl::btree_map<DemandId, Demand> demands_;
  absl::btree_map<JobId, DemandId> by_lane_key_;
  absl::btree_map<GrantId, GrantState> grants_;
  std::vector<GrantChange> changes_;
  DemandId last_demand_ = 0;
  GrantId last_grant_ = 0;
  uint64_t last_lane_key_ = 0;
};

}  // namespace berth::scheduler
