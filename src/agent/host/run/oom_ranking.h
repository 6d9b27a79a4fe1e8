// Steers the OOM killer. When memory runs out the kernel kills the largest process, which may
// belong to a run that is within its reservation. So the keeper sets oom_score_adj to say which
// runs to kill first.
#pragma once

#include <span>

#include "agent/host/machine.h"
#include "agent/host/tracking/process_tracker.h"
#include "base/time.h"

namespace berth {

// A run whose memory is not limited to its reservation.
struct OomCandidate {
  const ProcessTracker* tracker = nullptr;
  int64_t reserved_bytes = 0;
  int64_t used_bytes = 0;       // As of the last Rank.
  bool is_killed_first = true;  // Whether its processes have the highest oom_score_adj.
};

class OomRanking {
 public:
  OomRanking();

  // Marks the runs that are over their reservation to be killed first. If none is, marks those that
  // are growing and could be over it by the time that memory runs out. Returns when to call again,
  // which is about how soon memory could run out.
  Duration Rank(std::span<OomCandidate* const> candidates) const;

 private:
  MemoryGauge gauge_;
  std::string usual_score_;
};

}  // namespace berth
