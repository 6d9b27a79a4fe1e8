// Choosing the node and the size of an offer, for a demand that takes offers.
#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "scheduler/backlog/grants.h"
#include "scheduler/nodes/cluster.h"

namespace berth::scheduler {

// What the scheduler keeps for a demand that takes offers.
struct OfferState {
  OfferTerms terms;
  // The sizes that the demand has declined on each node. An offer that fits in one is not made.
  absl::flat_hash_map<NodeId, std::vector<OfferSize>> declined;
  // The latest grant at the time when the demand was added, or last withdrew a decline. It may
  // displace only offers up to this one for fair share. It has already competed for the later ones,
  // and without this rule two demands could take an offer from each other for ever.
  GrantId last_displaceable = 0;
};

struct Offer {
  NodeState* node = nullptr;
  OfferSize size;
  Devices gpus = 0;
  int64_t spare_cpu_millis = 0;
  std::vector<JobId> displaced;  // Other offers on the node, which must be revoked first.
};

// An offer on the next node, round-robin, that has something to offer. With `limit_to_share`, the
// offer is cut down to the unused part of the account's fair share, and the pool's fair shares must
// be up to date. If too little of that share is unused, the offer is not cut, because the accounts
// that are further below their shares have been served first.
std::optional<Offer> FindOffer(const ShareNode& account, PoolShape& pool_shape, bool limit_to_share,
                               Time now);

// How much of an offer counts in its account's share, on a node with this capacity. Each resource
// counts only up to the offer's fraction of the node's CPUs or memory, whichever is smaller. An
// offer of 1 of 8 CPUs and all 32G counts as 1 CPU and 4G, since most of that memory is likely to
// stay idle.
Resources CountedOf(const Resources& offer, const Resources& capacity);

}  // namespace berth::scheduler
