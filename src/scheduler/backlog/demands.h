#pragma once

#include <absl/container/btree_map.h>

#include <memory>
#include <vector>

#include "scheduler/backlog/claims.h"

namespace berth::scheduler {

// The demands that wait, and the grants that are out.
class Demands {
 public:
  struct Held {
    Grant grant;
    std::shared_ptr<const Template> shared;
    std::unique_ptr<OfferInfo> offer;  // Set for an offer.
  };

  Demands(Cluster& cluster, Backlog& backlog, Claims& claims, TokenBucket& rate)
      : cluster_(cluster), backlog_(backlog), claims_(claims), rate_(rate) {}

  // It waits for `count` grants, as a job submitted with `number` would. The template gives its
  // queue, owner, priority and requirements.
  DemandId Add(std::shared_ptr<const Template> shared, int64_t count, NodePreferences preferences,
               uint64_t number, const std::optional<OfferTerms>& terms);
  // How many more grants it wants. False if there is no such demand.
  bool SetCount(DemandId id, int64_t count);
  // Its grants stay.
  bool Remove(DemandId id);

  // These two are false if there is no such demand for offers. See Appetite and OfferTerms.
  bool SetDeclined(DemandId id, NodeId node, std::vector<OfferSize> sizes);
  bool SetYields(DemandId id, bool yields);

  // Whether there is no demand and no grant.
  bool empty() const { return demands_.empty() && grants_.empty(); }

  const Held* FindGrant(GrantId id) const;
  // See Offered. False if there is no such offer.
  bool Yield(GrantId id);
  // Rate limits count the jobs that start from an offer, and not the offer.
  void CountStartsFrom(const Held& held, int64_t starts);
  // Gives the room back. False if there is no such grant.
  bool Release(GrantId id);
  std::vector<GrantChange> TakeChanges() { return std::exchange(changes_, {}); }

  // The rest is for the scheduler.
  static bool IsDemand(const Lane& lane) { return lane.known->preferences != nullptr; }
  // Gives the first of the lane a grant now, or a claim for one.
  void GrantNow(Lane& lane, Rank rank, const Assignment& assignment, Time now);
  void ClaimFor(Lane& lane, Rank rank, const Assignment& assignment, Time now);
  // The demand then waits again, behind the jobs up to `number`.
  void GrantOffer(Lane& lane, Rank rank, const Offer& offer, uint64_t number, Time now);
  void Revoke(JobId tenancy);
  void RevokeCordonedOffers();
  void RevokeOn(const NodeState& node);
  void RemoveQueue(const std::string& queue);
  // Puts its demands into the lanes that they now belong to.
  void Requeue(const std::string& queue);

 private:
  struct Demand {
    std::shared_ptr<const Template> shared;
    Lane* lane = nullptr;
    Rank rank;
  };

  void Resize(Demand& demand, int64_t count);
  Rank NewRank(DemandId id, uint64_t number, int32_t priority);
  OfferState* FindOfferState(DemandId id);
  void AddGrant(Held held, int64_t memory_bytes, Time now);

  Cluster& cluster_;
  Backlog& backlog_;
  Claims& claims_;
  TokenBucket& rate_;
  absl::btree_map<DemandId, Demand> demands_;
  absl::btree_map<JobId, DemandId> by_rank_;
  absl::btree_map<GrantId, Held> grants_;
  std::vector<GrantChange> changes_;
  DemandId last_demand_ = 0;
  GrantId last_grant_ = 0;
  uint64_t last_rank_ = 0;
};

}  // namespace berth::scheduler
