// The disk space that is set aside so that work can still be stopped on a full disk.
#pragma once

#include "model/model.h"

namespace berth {

// The bytes on the log's disk that ordinary commits must leave free. The reserve grows with the
// number of jobs, runs and nodes.
struct DiskReserve {
  static DiskReserve For(const Model& model);

  int64_t whole() const { return for_administrator + for_agents; }

  int64_t for_administrator = 0;  // To cancel every job, and cordon every node.
  int64_t for_agents = 0;         // To report the end of every run.
};

}  // namespace berth
