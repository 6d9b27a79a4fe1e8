// Measures how close together the simulated gangs are.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "berth/v1/simulation.pb.h"
#include "scheduler/feasibility/layout.h"

namespace berth::sim {

// It does not depend on how the scheduler places gangs, so runs with and without --topology can be
// compared. The nodes must not change once a gang has started.
class LayoutMeter {
 public:
  // `levels` are keys of labels, the widest first. Without any, nothing is measured.
  explicit LayoutMeter(std::vector<std::string> levels);

  // Call this for every run that starts. A gang counts when its last member has started.
  void NoteStart(const State& state, const Job& job);
  const std::vector<v1::SimulationSummary::OfLevel>& totals() const { return totals_; }

 private:
  const DomainTree& TreeFor(const State& state, const std::string& uniform_label);
  void Count(const State& state, const Shape& shape, const std::vector<NodeId>& nodes);

  std::vector<std::string> levels_;
  std::vector<v1::SimulationSummary::OfLevel> totals_;
  std::map<uint64_t, std::vector<NodeId>> starting_;  // By the submission's number.
  std::map<std::string, DomainTree> trees_;           // By uniform label.
  std::map<std::string, LayoutGoal> goals_;           // By Shape::Key.
};

}  // namespace berth::sim
