#include "core/admin/reservation_nodes.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "base/limits.h"
#include "core/admin/cordons.h"
#include "model/validation/names.h"
#include "model/window_rules.h"

namespace berth {
namespace {

// The windows that share some time with the new one, except for the one that it replaces.
class RivalWindows {
 public:
  RivalWindows(const State& state, const Window& window) {
    state.windows.ForEach([&](const auto& other) {
      if (other->record.name() == window.record.name()) return;
      if (other->start < window.end && window.start < other->end) rivals_.push_back(other.get());
    });
  }

  Status CheckIsFree(const std::string& node) const {
    const auto found = std::ranges::find_if(
        rivals_, [&](const Window* rival) { return WindowHasNode(*rival, node); });
    if (found == rivals_.end()) return Ok();
    return Error(Code::kFailedPrecondition, "{} is in the {} from {} to {}", node,
                 TitleOf((*found)->record), FormatTime((*found)->start), FormatTime((*found)->end));
  }

 private:
  std::vector<const Window*> rivals_;
};

// What it would cost to reserve a node. Work is the part of the node that a run holds, times the
// seconds that it will have run by the start.
struct CostOfReserving {
  bool operator<(const CostOfReserving& other) const {
    return std::tie(is_out_of_service, is_new, likely_lost_work, hit_work, id) <
           std::tie(other.is_out_of_service, other.is_new, other.likely_lost_work, other.hit_work,
                    other.id);
  }

  bool is_out_of_service = false;
  bool is_new = true;           // The reservation that is replaced does not have it.
  double likely_lost_work = 0;  // Leaves out the runs that are predicted to end in time.
  double hit_work = 0;
  NodeId id = 0;
};

double LargestPartOfNode(const Resources& held, const Resources& capacity) {
  double part = 0;
  held.ForEach([&](std::string_view name, int64_t amount) {
    const int64_t all = std::max<int64_t>(capacity.Amount(name), 1);
    part = std::max(part, static_cast<double>(amount) / static_cast<double>(all));
  });
  return part;
}

CostOfReserving WeighForReserving(const Model& model, const Presence& presence, const Node& node,
                                  const Window& window) {
  const State& state = model.state();
  const bool takes_work =
      presence.IsReady(node.id()) && state.CordonOn(*node.description) == nullptr;
  CostOfReserving cost{.is_out_of_service = !takes_work, .id = node.id()};
  if (const auto* old = state.windows.Find(window.record.name()))
    cost.is_new = !WindowHasNode(**old, node.name());
  const Time now = FromMicros(window.record.create_time_us());
  for (const JobId id : model.JobsOn(node.id())) {
    const Job& job = *state.FindJob(id);
    if (!IsHitBy(window, job)) continue;
    // The second keeps a run that has only just begun from counting as nothing.
    const double seconds =
        1 + Seconds(std::max(window.start, now) - FromMicros(job.LiveRun()->lease_time_us()));
    // The whole of a gang is stopped with any member.
    const double members = job.shared().gang != nullptr ? job.shared().gang->size() : 1;
    const double work = members * seconds * LargestPartOfNode(job.Allocation(), node.capacity());
    const Time end = PredictedEndOfRun(job, now);
    cost.hit_work += work;
    if (end == Time() || end > window.stop_from) cost.likely_lost_work += work;
  }
  return cost;
}

Result<std::vector<const Node*>> NodesNamedIn(const Model& model,
                                              const v1::ReserveRequest& request) {
  if (!request.pool().empty() || !request.node_selector().empty())
    return Invalid("a pool or a label narrows a count or all nodes, but not nodes that are named");
  if (static_cast<size_t>(request.nodes_size()) > limits::kNodesPerAgent)
    return Invalid("nodes: there are more than the limit of {}", limits::kNodesPerAgent);
  std::vector<const Node*> nodes;
  nodes.reserve(request.nodes_size());
  for (const std::string& name : request.nodes()) {
    ASSIGN_OR_RETURN(const std::string full_name, FindNodeName(model, name));
    nodes.push_back(model.FindNode(full_name));
  }
  return nodes;
}

Result<std::vector<const Node*>> NodesSelectedBy(const State& state,
                                                 const v1::ReserveRequest& request) {
  RETURN_IF_ERROR(CheckCount("labels", request.node_selector().size()));
  const std::string& pool = request.pool();
  if (state.nodes.empty()) return Error(Code::kNotFound, "no node has joined yet");
  if (!pool.empty() && state.pools.Find(pool) == nullptr)
    return Error(Code::kNotFound, "no node is in the pool {}", Quoted(pool));
  std::vector<const Node*> nodes;
  state.nodes.ForEach([&](const Node& node) {
    const auto has = [&](const auto& label) {
      return LabelOf(node.spec(), label.first) == label.second;
    };
    const auto& labels = request.node_selector();
    if ((pool.empty() || node.description->pool == pool) &&
        std::all_of(labels.begin(), labels.end(), has))
      nodes.push_back(&node);
  });
  if (!nodes.empty()) return nodes;
  return Error(Code::kNotFound, "no node{} has the selected labels",
               pool.empty() ? "" : " in the pool " + Quoted(pool));
}

Result<std::vector<const Node*>> CheapestToReserve(const Model& model, const Presence& presence,
                                                   const std::vector<const Node*>& candidates,
                                                   size_t count, const Window& window) {
  const RivalWindows rivals(model.state(), window);
  std::vector<CostOfReserving> costs;
  costs.reserve(candidates.size());
  Status taken;
  for (const Node* node : candidates) {
    const Status is_free = rivals.CheckIsFree(node->name());
    if (is_free.ok()) costs.push_back(WeighForReserving(model, presence, *node, window));
    taken.Update(is_free);
  }
  if (costs.size() < count) {
    return Error(Code::kFailedPrecondition, "count: {} is more than the {} to choose from{}{}",
                 count, Plural(std::ssize(costs), "node"), taken.ok() ? "" : "; ",
                 MessageOf(taken));
  }
  std::sort(costs.begin(), costs.end());
  std::vector<const Node*> nodes;
  nodes.reserve(count);
  for (size_t at = 0; at < count; ++at) nodes.push_back(model.state().nodes.Find(costs[at].id));
  return nodes;
}

}  // namespace

Result<std::set<std::string>> ChooseNodesToReserve(const Model& model, const Presence& presence,
                                                   const v1::ReserveRequest& request,
                                                   const Window& window) {
  const bool are_named = !request.nodes().empty();
  const bool are_counted = request.count() > 0;
  if ((are_named ? 1 : 0) + (are_counted ? 1 : 0) + (request.all_nodes() ? 1 : 0) != 1)
    return Invalid("say which nodes in one way: by name, by a count, or all of them");
  ASSIGN_OR_RETURN(std::vector<const Node*> nodes, are_named
                                                       ? NodesNamedIn(model, request)
                                                       : NodesSelectedBy(model.state(), request));
  if (are_counted) {
    ASSIGN_OR_RETURN(nodes, CheapestToReserve(model, presence, nodes, request.count(), window));
  }
  const RivalWindows rivals(model.state(), window);
  std::set<std::string> names;
  for (const Node* node : nodes) {
    RETURN_IF_ERROR(rivals.CheckIsFree(node->name()));
    names.insert(node->name());
  }
  return names;
}

}  // namespace berth
