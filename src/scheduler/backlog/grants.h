// The types by which front ends ask the scheduler for resources (demands), and get them (grants and
// offers). None of this is stored, so front ends must ask again after a restart.
#pragma once

#include <vector>

#include "model/state.h"

namespace berth {

// The size of an offer: resources that any queue may use (`shared`), and those that the node's
// agent has set aside for particular queues (`reserved`).
struct OfferSize {
  // Whether `other` has at least as much of everything.
  bool FitsIn(const OfferSize& other) const;
  void Add(const OfferSize& other, int64_t times = 1);

  Resources shared;
  ReservedAmounts reserved;
};

// The settings of a demand that takes offers. Such a demand has no size of its own: it is offered
// whatever is free on a node, again and again. It preempts no run and gets no reservation, because
// it may well decline.
struct OfferTerms {
  uint64_t taker = 0;  // Demands with the same taker never displace each other's offers.
  bool takes_gpu_nodes = false;
  // Any job may take over this demand's offers from the start (see OfferInfo::yields), and the
  // demand does not displace other offers that yield.
  bool yields = false;
};

// The nodes that a demand prefers, and those that it must not get. Demands::Add sorts both lists.
struct NodePreferences {
  bool operator==(const NodePreferences&) const = default;

  std::vector<NodeId> preferred;
  std::vector<NodeId> avoided;
};

// Both count from 1, and are only valid in the core that issued them.
using DemandId = uint64_t;
using GrantId = uint64_t;

// Resources on one node that have been given to a demand. They count in the share of its queue.
struct Grant {
  GrantId id = 0;
  DemandId demand = 0;
  NodeId node = 0;
  Resources resources;
  Devices gpus = 0;
  // These two are only for offers: the part that is set aside for queues, and the CPUs that the
  // offer leaves free on its node although quotas would allow them.
  ReservedAmounts reserved;
  int64_t spare_cpu_millis = 0;
};

// A grant that has been made, or revoked.
struct GrantChange {
  Grant grant;
  // The scheduler has taken the grant back, as when other work preempts it, or its node has changed
  // or become unusable. The demand's count is not raised to make up for it.
  bool revoked = false;
};

}  // namespace berth
