// Finding room for a demand that takes offers.
#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "scheduler/backlog/grants.h"
#include "scheduler/nodes/cluster.h"

namespace berth::scheduler {

// What the scheduler keeps of such a demand.
struct OfferState {
  OfferTerms terms;
  // A node is not offered while the offer would fit in one of these.
  absl::flat_hash_map<NodeId, std::vector<OfferSize>> declined;
  // On grounds of fairness it takes over only the offers up to this one. The later ones were made
  // while it had its turns too, and so no offer can go to and fro.
  GrantId woke_after = 0;
};

struct Offer {
  NodeState* node = nullptr;
  OfferSize size;
  Devices gpus = 0;
  int64_t spare_cpu_millis = 0;
  std::vector<JobId> displaced;  // Other offers on the node, which go first.
};

// The next node that has something to offer, in a circle. With `to_share`, which needs the pool's
// fair shares, the offer is cut to what the account has left of its own. An account with nothing
// left gets all: those with a better claim have had their turn.
std::optional<Offer> FindOffer(const ShareNode& account, PoolShape& pool_shape, bool to_share,
                               Time now);

// See Offered.
Resources CountedOf(const Resources& offer, const Resources& capacity);

}  // namespace berth::scheduler
