// When memory runs out, the kernel kills the largest process, which may be of a run that is within
// its reservation. So the keeper tells it, through oom_score_adj, which runs to take first.
#pragma once

#include <span>

#include "agent/host/enclosure.h"
#include "agent/host/machine.h"
#include "base/time.h"

namespace berth {

// A run whose memory is not limited to its reservation.
struct MemoryUser {
  const Enclosure* enclosure = nullptr;
  int64_t reserved_bytes = 0;
  int64_t used_bytes = 0;       // At the last look.
  bool is_killed_first = true;  // Its processes start so.
};

class MemoryRanking {
 public:
  MemoryRanking();

  // Those that are over their reservation go first. If none is, those go first that are growing and
  // could be over when memory runs out. Returns how long it cannot run out, whatever they do.
  Duration Rank(std::span<MemoryUser* const> users) const;

 private:
  MemoryGauge gauge_;
  std::string usual_score_;
};

}  // namespace berth
