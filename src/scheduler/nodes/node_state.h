// A node as the scheduler keeps it. Cluster makes every change to it.
#pragma once

#include <absl/container/btree_map.h>

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "scheduler/feasibility/timeline.h"
#include "scheduler/nodes/capacity_index.h"

namespace berth::scheduler {

struct NodeState;
struct Pool;
struct Reservation;

// The runs of a preemptible gang, which can only be evicted together.
struct GangRuns {
  absl::btree_map<JobId, NodeState*> members;
  Resources total;
};

// What a grant has in addition if it is an offer.
struct OfferInfo {
  uint64_t taker = 0;  // See OfferTerms.
  // How much of the offer counts in shares: see CountedOf.
  Resources counted;
  // The front end has kept it too long without an answer, so any job may take its resources.
  bool yields = false;
};

// Several nodes that are one computer, such as an agent and a front end's own node beside it.
// Together they hold no more than the largest of them has.
struct Machine {
  std::vector<NodeState*> nodes;
  Balance balance;
};

// A node's timeline, with its links into the scheduler's other structures. It never moves.
struct NodeState : Timeline {
  // Its entries in the NodeIndexes of its pool.
  struct Indexed {
    std::optional<CapacityIndex::Entry> unreserved;
    std::optional<CapacityIndex::Entry> reserved;
    std::optional<CapacityIndex::Entry> terminating;
    std::optional<CapacityIndex::Entry> terminating_with_gpus;
  };

  // Null if the node has no such tenancy.
  Tenancy* Find(JobId tenancy) {
    const auto found = std::ranges::find(tenancies, tenancy, &Tenancy::id);
    return found == tenancies.end() ? nullptr : &*found;
  }
  // All nodes of its machine, itself included.
  std::span<NodeState* const> Siblings() const {
    return machine != nullptr ? std::span(machine->nodes) : std::span(&self, 1);
  }

  Pool* pool = nullptr;
  Machine* machine = nullptr;
  Reservation* reservation = nullptr;  // The one that `reserved` is part of.
  NodeState* self = this;
  bool has_gpus = false;
  bool published = false;  // The snapshot has a Withheld for it.
  // During a TrialPlacement: the members put here, and whether the topology allows no more. Such a
  // node is taken out of the indexes.
  bool is_trial_full = false;
  int32_t trial_members = 0;
  int32_t grants = 0;        // The number of its tenancies that are grants.
  uint64_t freed_count = 0;  // NodeIndexes::freed_count after it was last noted as freed.
  Indexed indexed;
  Resources counted;  // Its part of the pool's capacity.
};

}  // namespace berth::scheduler
