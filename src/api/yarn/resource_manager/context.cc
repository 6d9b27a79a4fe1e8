#include "api/yarn/resource_manager/context.h"

namespace berth::yarn {
namespace {

// How long the totals are cached, for each node. Counting takes about a thousandth of that time.
constexpr Duration kTotalsTtlPerNode = std::chrono::microseconds(100);
// The largest container while no NodeManager is known. It is Hadoop's default maximum allocation.
const Resources kDefaultMaxAllocation{4000, 8 * kGiB};

void LowerTo(Resources& amounts, const Resources& other) {
  amounts.cpu_millis = std::min(amounts.cpu_millis, other.cpu_millis);
  amounts.memory_bytes = std::min(amounts.memory_bytes, other.memory_bytes);
}

// Nodes on the same machine together hold no more than the largest of them offers, so capacity and
// free resources are capped machine by machine.
ClusterTotals CountTotals(const State& state, const Presence& presence) {
  struct Machine {
    Resources largest;
    Resources allocated;
    Resources capacity;
    Resources free;
  };
  std::map<std::string_view, Machine> machines;
  ClusterTotals totals;
  state.nodes.ForEach([&](const Node& node) {
    const bool is_ours = node.spec().launched_by() == kYarn;
    const std::string& shared = node.spec().machine();
    if (!is_ours && shared.empty()) return;
    Machine& machine = machines[shared.empty() ? node.name() : shared];
    machine.largest.RaiseTo(node.capacity());
    machine.allocated.Add(node.allocated);
    if (!is_ours) return;
    totals.largest.RaiseTo(node.capacity());
    if (!presence.IsConnected(node.id()) || state.CordonOn(*node.description) != nullptr) return;
    ++totals.nodes;
    machine.capacity.Add(node.capacity());
    machine.free.Add(node.capacity());
    machine.free.Add(node.allocated, -1);
  });
  for (auto& [name, machine] : machines) {
    LowerTo(machine.capacity, machine.largest);
    machine.largest.Add(machine.allocated, -1);
    LowerTo(machine.free, machine.largest);
    totals.capacity.Add(machine.capacity);
    totals.free.Add(machine.free);
  }
  if (totals.largest == Resources()) totals.largest = kDefaultMaxAllocation;
  return totals;
}

}  // namespace

wire::AttemptId Application::AttemptId(int32_t attempt_number) const {
  wire::AttemptId attempt_id;
  *attempt_id.mutable_application() = id();
  attempt_id.set_number(attempt_number);
  return attempt_id;
}

Application* Context::Find(const wire::ApplicationId& id) {
  const auto found = applications.find(id.id());
  const bool known = found != applications.end() && id.cluster_timestamp() == cluster.timestamp();
  return known ? &found->second : nullptr;
}

Container* Context::Find(const wire::ContainerId& id) {
  const Application* application = Find(id.attempt().application());
  if (application == nullptr) return nullptr;
  const auto found = application->containers.find({id.attempt().number(), id.number()});
  return found != application->containers.end() ? found->second : nullptr;
}

NodeManager* Context::Find(const wire::NodeId& id) {
  const auto found = node_managers.find(NodeManager::KeyOf(id));
  return found != node_managers.end() ? &found->second : nullptr;
}

Result<Application*> Context::Get(const wire::ApplicationId& id) {
  if (Application* application = Find(id)) return application;
  return ThrownAs(kApplicationNotFound, Error(Code::kNotFound, "there is no {}", Format(id)));
}

Result<Container*> Context::Get(const wire::ContainerId& id) {
  RETURN_IF_ERROR(Get(id.attempt().application()).status());
  if (Container* container = Find(id)) return container;
  return ThrownAs(kContainerNotFound, Error(Code::kNotFound, "{} is not running", Format(id)));
}

void Context::Save(const Application& application) const {
  front_ends().PutRecord(kApplicationRecords + Format(application.id()),
                         application.record.SerializeAsString());
}

void Context::Save(const stored::YarnContainer& container) const {
  front_ends().PutRecord(kContainerRecords + Format(container.container().id()),
                         container.SerializeAsString());
}

void Context::SaveCluster() const {
  front_ends().PutRecord(kClusterRecord, cluster.SerializeAsString());
}

void Context::DeleteContainerRecord(const wire::ContainerId& id) const {
  front_ends().DeleteRecord(kContainerRecords + Format(id));
}

const ClusterTotals& Context::totals() {
  if (const SteadyTime now = front_ends().now().steady; now >= totals_expiry) {
    cached_totals = CountTotals(state(), core.agents().presence());
    // The division rounds down, so with fewer than 100 nodes the totals are never cached.
    totals_expiry =
        now + static_cast<int64_t>(state().nodes.size()) / 100 * 100 * kTotalsTtlPerNode;
  }
  return cached_totals;
}

}  // namespace berth::yarn
