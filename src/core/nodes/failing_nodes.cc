#include "core/nodes/failing_nodes.h"

#include "core/jobs/avoidance.h"
#include "model/jobs/faults.h"

namespace berth {
namespace {

constexpr size_t kUsersToCordon = 3;
// At most one in this many nodes of a pool is avoided or cordoned, but always at least one may be.
constexpr int64_t kNodesPerSpareNode = 4;

// False for ends that the job would have on any node, such as its time limit, and for ends that are
// already known to be the node's fault.
bool CouldBeTheNode(const stored::JobEvent& event) {
  const v1::RunEnd& end = event.run_ended().end();
  if (event.subject().before() != v1::JOB_STATE_ACTIVE || IsInfrastructureFault(end)) return false;
  return end.cause() == v1::CAUSE_START_FAILED || end.cause() == v1::CAUSE_SIGNALLED ||
         (end.cause() == v1::CAUSE_EXITED && end.exit_code() != 0);
}

// How many more nodes of this node's pool may be given up, beyond those for which `is_given_up` is
// true.
template <class Predicate>
int64_t NodesToSpare(const State& state, const Node& node, Predicate is_given_up) {
  int64_t nodes = 0;
  int64_t given_up = 0;
  state.nodes.ForEach([&](const Node& other) {
    if (other.description->pool != node.description->pool) return;
    ++nodes;
    if (is_given_up(other)) ++given_up;
  });
  return std::max<int64_t>(nodes / kNodesPerSpareNode, 1) - given_up;
}

}  // namespace

void FailingNodes::OnEvent(const stored::JobEvent& event) {
  if (policy_.node_failures == 0) return;
  if (event.has_run_ended()) OnRunEnded(event);
  const uint64_t number = event.subject().number();
  if (event.subject().settled() && arrays_.contains(number) && !recorder_.state().IsLive(number))
    arrays_.erase(number);
}

void FailingNodes::OnRunEnded(const stored::JobEvent& event) {
  const stored::Subject& subject = event.subject();
  const bool succeeded = subject.after() == v1::JOB_STATE_SUCCEEDED;
  if (succeeded) avoided_by_.erase(subject.node());
  if (!subject.is_array() ||
      (succeeded ? !arrays_.contains(subject.number()) : !CouldBeTheNode(event)))
    return;

  Streaks& streaks = arrays_[subject.number()];
  if (succeeded) {
    streaks.failures.erase(subject.node());
    streaks.last_success = subject.node();
  } else {
    ++streaks.failures[subject.node()];
  }
  // Unless the array currently succeeds on some node, the fault may be its own.
  if (streaks.last_success.empty() || streaks.failures.contains(streaks.last_success)) return;
  absl::erase_if(streaks.failures, [&](const auto& streak) {
    if (streak.second < policy_.node_failures) return false;
    AvoidNode(subject.number(), subject.owner(), streak.first, streaks);
    return true;
  });
}

void FailingNodes::AvoidNode(uint64_t number, const std::string& owner, const std::string& name,
                             Streaks& streaks) {
  const Node* node = recorder_.model().FindNode(name);
  if (node == nullptr) return;
  const auto none = [](const Node& /*other*/) { return false; };
  if (NodesToSpare(recorder_.state(), *node, none) > streaks.nodes_avoided &&
      AvoidNodesForArray(recorder_, policy_, number, std::array{name}))
    ++streaks.nodes_avoided;
  absl::btree_set<std::string>& users = avoided_by_[name];
  users.insert(owner);
  if (users.size() < kUsersToCordon) return;
  avoided_by_.erase(name);
  CordonNode(*node);
}

void FailingNodes::CordonNode(const Node& node) {
  const State& state = recorder_.state();
  const auto is_temporarily_cordoned = [&](const Node& other) {
    const v1::Cordon* cordon = state.CordonOn(*other.description);
    return cordon != nullptr && cordon->lift_time_us() != 0;
  };
  if (state.CordonOn(*node.description) != nullptr ||
      NodesToSpare(state, node, is_temporarily_cordoned) <= 0)
    return;
  recorder_.Control("", [&](stored::ControlEvent& event) {
    v1::Cordon& cordon = *event.mutable_cordon_set();
    cordon.set_kind(v1::CORDON_KIND_NODE);
    cordon.set_name(node.name());
    // Every user can read the reason, so it says nothing about any job.
    cordon.set_reason(
        fmt::format("the arrays of {} users kept failing there while they succeeded on other nodes",
                    kUsersToCordon));
    cordon.set_author("berth");
    cordon.set_cordon_time_us(event.time_us());
    cordon.set_lift_time_us(Micros(recorder_.time() + policy_.node_rest));
  });
}

}  // namespace berth
