// Answers agent.Probe, which asks whether this host has what a job needs in order to start.
#pragma once

#include <list>

#include "agent/host/process/helpers.h"
#include "base/time.h"

namespace berth {

// Runs each probe in a helper, under the job's account. No method blocks.
class Probes {
 public:
  explicit Probes(Helpers& helpers) : helpers_(helpers) {}

  // A probe gets no answer if it takes over 5 s, or if 64 others are in progress.
  void Start(const agent::Probe& probe, const agent::KeeperSettings& settings, SteadyTime now);
  // Adds the results of finished probes to `outbox`.
  void Advance(SteadyTime now, agent::FromKeeper& outbox);

 private:
  struct RunningProbe {
    uint64_t id = 0;
    std::unique_ptr<Helper> helper;
    SteadyTime give_up_at;
  };

  Helpers& helpers_;
  std::list<RunningProbe> probes_;
};

}  // namespace berth
