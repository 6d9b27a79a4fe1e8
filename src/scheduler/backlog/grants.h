// What front ends ask for, and the room that they are given. All of it is soft state.
#pragma once

#include <vector>

#include "model/state.h"

namespace berth {

// The size of an offer.
struct OfferSize {
  // Whether it has nothing that `other` lacks.
  bool FitsIn(const OfferSize& other) const;
  void Add(const OfferSize& other, int64_t times = 1);

  Resources shared;
  ReservedAmounts reserved;
};

// For a demand that has no size of its own, and takes whatever is free on a node: an offer. It
// never has enough. It preempts nothing and gets no reservation, because it may well decline.
struct OfferTerms {
  uint64_t taker = 0;  // Demands with the same one leave each other's offers alone.
  bool takes_gpu_nodes = false;
  // Its offers yield from the start, and it takes over none that do.
  bool yields = false;
};

// Where a front end's demand would rather be, and where it must not. Both are sorted.
struct NodePreferences {
  bool operator==(const NodePreferences&) const = default;

  std::vector<NodeId> preferred;
  std::vector<NodeId> avoided;
};

// Both count from 1, and mean nothing to another core.
using DemandId = uint64_t;
using GrantId = uint64_t;

// Room for one member of a demand. It counts in the share of the demand's queue.
struct Grant {
  GrantId id = 0;
  DemandId demand = 0;
  NodeId node = 0;
  Resources resources;
  Devices gpus = 0;
  // These two are only for offers. The CPUs are those that it leaves free on its node.
  ReservedAmounts reserved;
  int64_t spare_cpu_millis = 0;
};

struct GrantChange {
  Grant grant;
  // Other work had the better claim, or its node has changed or can no longer be used. The demand
  // does not grow again by itself.
  bool revoked = false;
};

}  // namespace berth
