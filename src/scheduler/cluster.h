#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "model/policy.h"
#include "scheduler/accounts.h"

namespace berth::scheduler {

// Where one member goes.
struct Seat {
  Portion portion() const { return {needs->resources, memory_bytes}; }

  Site* site = nullptr;
  const Requirements* needs = nullptr;
  int64_t memory_bytes = 0;
  Devices gpus = 0;
};

// The nodes and who is on them. Every change goes through here, which keeps the rooms, the indexes
// and the shares in step.
class Cluster {
 public:
  using Pools = std::map<std::string, Pool>;

  explicit Cluster(const Policy& policy) : policy_(policy), filters_(sites_) {}

  const Policy& policy() const { return policy_; }
  Pools& pools() { return pools_; }
  const Pools& pools() const { return pools_; }
  Accounts& accounts() { return accounts_; }
  NodeFilters& filters() { return filters_; }
  Site& site(NodeId id) { return *sites_[id]; }
  const std::vector<std::unique_ptr<Site>>& sites() const { return sites_; }

  // A new node is not ready.
  void Describe(const Node& node);
  void SetAvailability(Site& site, bool ready, bool cordoned);

  // Fills in the occupant's account and gang. `gang` is the key of a preemptible one, or empty.
  void Occupy(Site& site, Occupant occupant, const std::string& gang = "");
  void Vacate(Site& site, JobId id, const std::string& gang = "");
  // For a draft as for a fact, so it tells no pass.
  void SetKind(Site& site, JobId id, Occupant::Kind kind);
  void Amend(Site& site, JobId id, const Template& shared);
  void MarkLeaving(Site& site, JobId id, bool evicted);
  // Takes (-1) or gives back (1) the room of a member that is only drafted: at once, or as a claim.
  void Pencil(const Seat& seat, bool at_once, int sign);

  // Leaves an occupant out of the rooms and the shares for a trial (-1), or puts it back (1).
  void CountOnTrial(Site& site, JobId id, int sign);

  // Moves a queue's occupants to the accounts that they now belong to, and counts its quotas.
  void Recount(const KnownQueue& queue);

  // Null takes the hold away.
  void SetHold(Site& site, std::unique_ptr<Hold> hold);
  void Release(Reservation& reservation);

  // After a change to the node itself.
  void Refresh(Site& site);
  // Has the work that did not fit look at this node again.
  static void Grow(Site& site);

 private:
  Pool& PoolNamed(const std::string& name);
  void Join(Site& site);
  void Leave(Site& site);
  void Remeasure(Site& site);
  void CountCapacity(Site& site);
  void Count(Site& site, const Occupant& occupant, int sign);

  const Policy& policy_;
  std::vector<std::unique_ptr<Site>> sites_;
  std::map<std::string, Machine> machines_;
  Pools pools_;
  NodeFilters filters_;
  Accounts accounts_;
  std::map<std::string, GangRuns> gangs_;
};

}  // namespace berth::scheduler
