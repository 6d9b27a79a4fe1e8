#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "model/policy.h"
#include "scheduler/fairshare/tenants.h"

namespace berth::scheduler {

// Where one member goes.
struct Assignment {
  NodeRequest request() const { return {needs->resources, memory_bytes}; }

  NodeState* node = nullptr;
  const Requirements* needs = nullptr;
  int64_t memory_bytes = 0;
  Devices gpus = 0;
};

// What these members get on their nodes, in total.
Resources SizeOf(std::span<const Assignment> assignments);

// The nodes and who is on them. Every change goes through here, which keeps the rooms, the indexes
// and the shares in step.
class Cluster {
 public:
  using Pools = std::map<std::string, Pool>;

  explicit Cluster(const Policy& policy) : policy_(policy), filters_(nodes_) {}

  const Policy& policy() const { return policy_; }
  Pools& pools() { return pools_; }
  const Pools& pools() const { return pools_; }
  Tenants& tenants() { return tenants_; }
  NodeFilters& filters() { return filters_; }
  NodeState& node(NodeId id) { return *nodes_[id]; }
  const std::vector<std::unique_ptr<NodeState>>& nodes() const { return nodes_; }

  // A new node is not ready.
  NodeState& Describe(const Node& description);
  void SetAvailability(NodeState& node, bool ready, bool cordoned);

  // Fills in the occupant's account and gang. `gang` is the key of a preemptible one, or empty.
  void Occupy(NodeState& node, Tenancy tenancy, const std::string& gang = "");
  void Vacate(NodeState& node, JobId id, const std::string& gang = "");
  // For a draft as for a fact, so it tells no pass.
  void SetKind(NodeState& node, JobId id, Tenancy::Kind kind);
  void Amend(NodeState& node, JobId id, const Template& shared);
  void MarkTerminating(NodeState& node, JobId id, bool evicted);
  // Takes (-1) or gives back (1) the room of a member that is only drafted: at once, or as a claim.
  void CountTrial(const Assignment& assignment, bool at_once, int sign);

  // Leaves an occupant out of the rooms and the shares for a trial (-1), or puts it back (1).
  void CountTentatively(NodeState& node, JobId id, int sign);

  // Moves a queue's occupants to the accounts that they now belong to, and counts its quotas.
  void Recount(const QueueState& queue);

  // Makes the node part of a reservation, or changes its part.
  void Reserve(NodeState& node, Reservation& reservation, Available needed);
  void Unreserve(NodeState& node);
  // Frees all of the reservation's nodes, and destroys it.
  void Release(Reservation& reservation);

  // After a change to the node itself.
  void Refresh(NodeState& node);
  // Has the work that did not fit look at this node again.
  static void NoteFreed(NodeState& node);

 private:
  Pool& PoolNamed(const std::string& name);
  void Join(NodeState& node);
  void Leave(NodeState& node);
  void Remeasure(NodeState& node);
  void CountCapacity(NodeState& node);
  void Count(NodeState& node, const Tenancy& tenancy, int sign);

  const Policy& policy_;
  std::vector<std::unique_ptr<NodeState>> nodes_;
  std::map<std::string, Machine> machines_;
  Pools pools_;
  NodeFilters filters_;
  Tenants tenants_;
  std::map<std::string, GangRuns> gangs_;
};

}  // namespace berth::scheduler
