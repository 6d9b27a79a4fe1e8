#pragma once

#include "model/model.h"

namespace berth {

// How much room on the log's disk is kept from ordinary commits. It grows with the work that would
// have to be stopped.
struct DiskReserve {
  static DiskReserve For(const Model& model);

  int64_t whole() const { return for_administrator + for_agents; }

  int64_t for_administrator = 0;  // To cancel every job, and cordon every node.
  int64_t for_agents = 0;         // To report the end of every run.
};

}  // namespace berth
