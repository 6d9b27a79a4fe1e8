// Makes a workload's reservations in the simulated core, and measures what they cost.
#pragma once

#include <string>
#include <vector>

#include "berth/v1/simulation.pb.h"
#include "core/core.h"
#include "sim/workload.h"

namespace berth::sim {

class Announcements {
 public:
  // `epoch` is the wall-clock time at which the virtual clock starts. If `only_measures` is set,
  // the nodes are chosen and measured, but not reserved.
  Announcements(Time epoch, bool only_measures) : epoch_(epoch), only_measures_(only_measures) {}

  Status Announce(Core& core, const PlannedReservation& planned);
  // Call it before the clock moves from `from` to `to`.
  void OnTimePassing(const State& state, Duration from, Duration to);
  // The job's run has been stopped, and has lost this work.
  void OnStopped(const Job& job, double cpu_seconds);

  // In order of announcement.
  std::vector<v1::SimulationSummary::OfReservation> Figures() const;

 private:
  struct Announced {
    Duration start;
    std::vector<NodeId> nodes;
    std::string preemption_reason;
    v1::SimulationSummary::OfReservation figures;
  };

  Time epoch_;
  bool only_measures_;
  std::vector<Announced> announced_;
};

}  // namespace berth::sim
