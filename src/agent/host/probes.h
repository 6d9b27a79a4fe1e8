#pragma once

#include <list>

#include "agent/host/helpers.h"
#include "base/time.h"

namespace berth {

// The keeper's answers to agent.Probe. Nothing here blocks.
class Probes {
 public:
  explicit Probes(Helpers& helpers) : helpers_(helpers) {}

  // One that hangs, or that comes while too many are under way, gets no answer.
  void Start(const agent::Probe& probe, const agent::KeeperSettings& settings, SteadyTime now);
  // Adds the answers that have come.
  void Advance(SteadyTime now, agent::FromKeeper& outbox);

 private:
  struct UnderWay {
    uint64_t id = 0;
    std::unique_ptr<Helper> helper;
    SteadyTime give_up_at;
  };

  Helpers& helpers_;
  std::list<UnderWay> probes_;
};

}  // namespace berth
