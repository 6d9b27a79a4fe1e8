// What front ends ask for, and the room that they are given. All of it is soft state.
#pragma once

#include <vector>

#include "model/state.h"

namespace berth {

// Where a front end's demand would rather be, and where it must not. Both are sorted.
struct Wishes {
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
};

struct GrantChange {
  Grant grant;
  // Other work had the better claim, or its node has changed or can no longer be used. The demand
  // does not grow again by itself.
  bool revoked = false;
};

}  // namespace berth
