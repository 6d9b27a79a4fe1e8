#include "sim/layout_meter.h"

#include "scheduler/feasibility/fit.h"

namespace berth::sim {

LayoutMeter::LayoutMeter(std::vector<std::string> levels)
    : levels_(std::move(levels)), totals_(levels_.size()) {
  for (size_t at = 0; at < levels_.size(); ++at) totals_[at].set_label(levels_[at]);
}

void LayoutMeter::NoteStart(const State& state, const Job& job) {
  const v1::Gang* gang = job.shared().gang.get();
  if (levels_.empty() || gang == nullptr || gang->size() == 1) return;
  std::vector<NodeId>& nodes = starting_[job.id().number];
  nodes.push_back(job.progress().node_id());
  if (nodes.size() < gang->size()) return;
  Shape shape = Shape::Of(*gang);
  shape.Add(job.shared().needs, gang->size());
  Count(state, shape, nodes);
  starting_.erase(job.id().number);
}

const DomainTree& LayoutMeter::TreeFor(const State& state, const std::string& uniform_label) {
  if (const auto found = trees_.find(uniform_label); found != trees_.end()) return found->second;
  std::vector<const Node::Description*> nodes;
  state.nodes.ForEach([&](const Node& node) { nodes.push_back(node.description.get()); });
  return trees_.try_emplace(uniform_label, nodes, uniform_label, levels_).first->second;
}

void LayoutMeter::Count(const State& state, const Shape& shape, const std::vector<NodeId>& nodes) {
  const DomainTree& tree = TreeFor(state, shape.topology.label);
  auto goal = goals_.find(shape.Key());
  if (goal == goals_.end()) {
    const DomainRoom when_empty(tree, [&](NodeId node) {
      return Fit(shape, shape.lead(), *state.nodes.Find(node)->description).members();
    });
    goal = goals_.try_emplace(shape.Key(), shape, when_empty).first;
  }
  const v1::Layout layout = goal->second.Describe(tree, nodes);
  for (int at = 0; at < layout.levels_size(); ++at) {
    v1::SimulationSummary::OfLevel& total = totals_[at];
    const v1::Layout::Level& level = layout.levels(at);
    total.set_gangs(total.gangs() + 1);
    total.set_domains(total.domains() + level.domains());
    total.set_excess_domains(total.excess_domains() + level.domains() - level.least_domains());
  }
}

}  // namespace berth::sim
