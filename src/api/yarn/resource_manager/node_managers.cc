#include "api/yarn/resource_manager/node_managers.h"

#include "api/yarn/resource_manager/am_limit.h"
#include "api/yarn/resource_manager/applications.h"
#include "api/yarn/resource_manager/asks.h"
#include "api/yarn/resource_manager/containers.h"
#include "api/yarn/resource_manager/tokens.h"
#include "base/os/system.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "model/validation/names.h"

namespace berth::yarn {
namespace {

constexpr Duration kNodeHeartbeatInterval = std::chrono::seconds(1);
// After this long without a heartbeat a node gets no more containers, and its grace period starts.
constexpr Duration kHeartbeatTimeout = 5 * kNodeHeartbeatInterval;
// How long a container that has not started gets after its NodeManager registers again. It is short
// because, after a restart, nobody knows whether the ApplicationMaster ever heard of the container.
constexpr Duration kStartTimeoutAfterRestart = std::chrono::seconds(30);
constexpr size_t kMaxInactiveNodes = 1000;
constexpr size_t kMaxNodeManagers = 50'000;

using Statuses = google::protobuf::RepeatedPtrField<wire::ContainerStatus>;

// Returns the host name that a berth agent on the same machine would use, which has no domain. The
// two nodes are recognised as one machine by that name.
std::string HostOf(const std::string& name) {
  if (IsLoopback(name)) return HostName();
  const bool is_number = name.find_first_not_of("0123456789.") == std::string::npos;
  return is_number ? name : std::string(SplitOnce(name, '.').before);
}

v1::NodeSpec NodeSpecOf(const wire::NodeReport& report, const std::string& version) {
  v1::NodeSpec spec;
  spec.set_executor(kYarn);
  spec.set_name(fmt::format("{}_{}", report.id().host(), report.id().port()));
  spec.set_host(HostOf(report.id().host()));
  spec.set_launched_by(kYarn);
  *spec.mutable_capacity() = ToResources(report.capability()).ToMessage();
  (*spec.mutable_labels())[kVersionLabel] = version;
  if (report.state() == wire::NODE_UNHEALTHY)
    spec.set_unavailable(Shorten("unhealthy: " + report.health_report(), limits::kTextBytes));
  return spec;
}

void SetHealth(const Context& context, wire::NodeReport& report,
               const wire::NodeStatus::Health& health) {
  report.set_state(health.is_healthy() ? wire::NODE_RUNNING : wire::NODE_UNHEALTHY);
  report.set_health_report(Shorten(health.report(), limits::kTextBytes));
  report.set_health_time(health.has_time() ? health.time() : context.now_ms());
}

// Reports the node's new state to every ApplicationMaster in its next Allocate. An AM repeats work
// whose output is on a node that has become unusable.
void NotifyMasters(Context& context, const NodeManager& manager) {
  for (const int32_t number : context.activated) {
    context.applications.at(number).attempt.updated_nodes[NodeManager::KeyOf(manager.report.id())] =
        manager.report;
  }
}

void AwaitHeartbeat(Context& context, NodeManager& manager) {
  manager.is_unresponsive = false;
  manager.liveness = context.After(kHeartbeatTimeout, [&context, &manager] {
    manager.is_unresponsive = true;
    context.core.agents().Detach(*manager.node);
    OnNodeUnresponsive(context, *manager.node);
    ScheduleAmReview(context);
  });
}

// Compares the containers that a NodeManager lists with those that it should have. Applies starts
// and completions, and adds to `orders` the containers to stop or forget. Returns whether the
// NodeManager runs any container that is not, or no longer, assigned to it.
bool ReconcileContainers(Context& context, NodeManager& manager, const Statuses& statuses,
                         wire::HeartbeatResponse& orders) {
  bool has_stale = false;
  const auto on_node = context.jobs_on.find(*manager.node);
  std::set<uint64_t> unlisted =
      on_node != context.jobs_on.end() ? on_node->second : std::set<uint64_t>();
  for (const wire::ContainerStatus& status : statuses) {
    Container* container = context.Find(status.id());
    if (container != nullptr && unlisted.erase(container->record.job()) == 0) container = nullptr;
    if (status.state() == wire::CONTAINER_COMPLETE) {
      if (container != nullptr) OnContainerCompleted(context, *container, status);
      *orders.add_containers_to_forget() = status.id();
      continue;
    }
    if (container != nullptr) OnContainerStarted(context, *container);
    if (container == nullptr || container->completion)
      *orders.add_containers_to_stop() = status.id();
    has_stale = has_stale || container == nullptr;
  }
  for (const uint64_t job : unlisted) {
    Container& container = context.containers.at(job);
    if (container.completion || HasStarted(context, container))
      EndContainer(context, container, kAborted, Format(manager.report.id()) + " no longer has it");
  }
  return has_stale;
}

// Runs on a NodeManager's first heartbeat, for the containers that were allocated on it before it
// registered. Launches an ApplicationMaster again if it has not started, and sets a short deadline
// for every container that has not started.
void ResumeContainers(Context& context, NodeManager& manager) {
  const auto jobs = context.jobs_on.find(*manager.node);
  if (jobs == context.jobs_on.end()) return;
  for (const uint64_t job : jobs->second) {
    Container& container = context.containers.at(job);
    const Application& application = *container.application;
    manager.applications.insert(application.number());
    if (HasStarted(context, container) || container.completion || application.has_ended()) continue;
    if (container.record.is_master() && application.current().state() == wire::ATTEMPT_ALLOCATED)
      LaunchMaster(context, container);
    StopContainerAfter(context, container, kStartTimeoutAfterRestart,
                       "it was not started after a restart");
  }
}

Status CheckRegistration(Context& context, const wire::RegisterNodeRequest& request) {
  const wire::Resource& has = request.capability();
  if (has.memory() < 1 || has.memory() > limits::kQuantity / kMiB || has.vcores() < 1)
    return Invalid("a node cannot have {} MB and {}", has.memory(), Plural(has.vcores(), "vcore"));
  for (const int32_t port : {request.id().port(), request.http_port()}) {
    if (port < 0 || port > UINT16_MAX) return Invalid("{} is not a port", port);
  }
  if (context.by_node.size() >= kMaxNodeManagers && context.Find(request.id()) == nullptr)
    return Invalid("there are {} NodeManagers, which is the limit", kMaxNodeManagers);
  return Within("host", ValidateIdentifier(request.id().host()));
}

Status AddNodeManager(Context& context, const wire::RegisterNodeRequest& request) {
  RETURN_IF_ERROR(CheckRegistration(context, request));
  wire::NodeReport report;
  report.mutable_id()->set_host(request.id().host());
  report.mutable_id()->set_port(request.id().port());
  report.set_http_address(fmt::format("{}:{}", request.id().host(), request.http_port()));
  report.set_rack(kRack);
  *report.mutable_capability() = ToSize(ToResources(request.capability()));
  SetHealth(context, report, request.status().health());
  const std::string version = Shorten(request.version(), limits::kIdentifierBytes);
  ASSIGN_OR_RETURN(const NodeId node, context.core.agents().Attach(NodeSpecOf(report, version)));

  NodeManager& manager = context.node_managers[NodeManager::KeyOf(request.id())];
  const bool state_changed = manager.report.has_state() && manager.report.state() != report.state();
  manager = {.report = std::move(report),
             .version = version,
             .node = node,
             .serial = ++context.last_serial,
             .is_registered = true};
  context.by_node[node] = &manager;
  AwaitHeartbeat(context, manager);
  for (const wire::ApplicationId& id : request.applications()) {
    const Application* application = context.Find(id);
    if (application == nullptr || (application->has_ended() && application->containers.empty())) {
      *manager.next_response.add_applications_to_clean() = id;
    } else {
      manager.applications.insert(id.id());
    }
  }

  Statuses statuses;
  for (const wire::RegisterNodeRequest::Held& held : request.containers()) {
    wire::ContainerStatus& status = *statuses.Add();
    *status.mutable_id() = held.id();
    status.set_state(held.state());
    status.set_diagnostics(held.diagnostics());
    status.set_exit_status(held.exit_status());
  }
  ReconcileContainers(context, manager, statuses, manager.next_response);
  // The node gets no containers until its first heartbeat, which shows that it has received the
  // keys that verify tokens.
  manager.is_clearing = true;
  context.core.agents().SetReady(node, manager.is_clearing);
  if (state_changed) NotifyMasters(context, manager);
  ScheduleAmReview(context);
  return Ok();
}

wire::HeartbeatResponse Resync(std::string why) {
  wire::HeartbeatResponse response;
  response.set_action(wire::RESYNC);
  response.set_diagnostics(std::move(why));
  return response;
}

}  // namespace

void RecoverNode(Context& context, const Node& node) {
  const std::string& name = node.spec().name();
  const size_t cut = name.rfind('_');
  wire::NodeReport report;
  report.mutable_id()->set_host(name.substr(0, cut));
  report.mutable_id()->set_port(ParseInteger<int32_t>(name.substr(cut + 1)).value_or(0));
  report.set_http_address("");
  report.set_rack(kRack);
  *report.mutable_capability() = ToSize(node.capacity());
  report.set_state(node.spec().unavailable().empty() ? wire::NODE_RUNNING : wire::NODE_UNHEALTHY);
  report.set_health_report("it has not registered since the server started");
  NodeManager& manager = context.node_managers[NodeManager::KeyOf(report.id())];
  manager = {.report = std::move(report), .node = node.id(), .is_unresponsive = true};
  context.by_node[node.id()] = &manager;
  // If the core was rebuilt after a failed commit, it may still consider the node attached.
  context.core.agents().Detach(node.id());
}

wire::RegisterNodeResponse RegisterNode(Context& context,
                                        const wire::RegisterNodeRequest& request) {
  wire::RegisterNodeResponse response;
  response.set_version(kHadoopVersion);
  if (const Status refusal = AddNodeManager(context, request); !refusal.ok()) {
    response.set_action(wire::SHUTDOWN);
    response.set_diagnostics(std::string(MessageOf(refusal)));
    return response;
  }
  response.set_action(wire::NORMAL);
  response.set_cluster_timestamp(context.cluster.timestamp());
  *response.mutable_container_key() = MasterKeyOf(context.cluster.container_key());
  *response.mutable_node_key() = MasterKeyOf(context.cluster.node_key());
  return response;
}

wire::HeartbeatResponse Heartbeat(Context& context, const wire::NodeStatus& status) {
  NodeManager* found = context.Find(status.id());
  if (found == nullptr || !found->is_registered)
    return Resync("the server does not know this node, or no longer");
  NodeManager& manager = *found;
  if (manager.last_response.has_response_id() &&
      NextResponseId(status.response_id()) == manager.last_response.response_id())
    return manager.last_response;
  if (status.response_id() != manager.last_response.response_id())
    return Resync("its heartbeats are out of step");

  const bool is_first = !manager.last_response.has_response_id();
  const bool was_unresponsive = manager.is_unresponsive;
  AwaitHeartbeat(context, manager);
  const wire::NodeState state_before = manager.report.state();
  const std::string report_before = manager.report.health_report();
  SetHealth(context, manager.report, status.health());
  const bool state_changed = manager.report.state() != state_before;
  const bool differs = state_changed || manager.report.health_report() != report_before;
  if (differs)
    context.core.agents().Attach(NodeSpecOf(manager.report, manager.version)).IgnoreError();
  if (state_changed) NotifyMasters(context, manager);

  manager.last_response = std::exchange(manager.next_response, {});
  manager.last_response.set_response_id(NextResponseId(status.response_id()));
  manager.last_response.set_action(wire::NORMAL);
  manager.last_response.set_interval_ms(Millis(kNodeHeartbeatInterval));
  const bool was_clearing = std::exchange(
      manager.is_clearing,
      ReconcileContainers(context, manager, status.containers(), manager.last_response));
  if (is_first) ResumeContainers(context, manager);
  if (was_unresponsive || was_clearing != manager.is_clearing)
    context.core.agents().SetReady(*manager.node, manager.is_clearing);
  if (was_unresponsive || state_changed) ScheduleAmReview(context);
  return manager.last_response;
}

Status SendSignal(Context& context, const Container& container, wire::Signal::Command command) {
  const auto manager = context.by_node.find(container.node);
  if (manager == context.by_node.end() || manager->second->is_unresponsive)
    return Error(Code::kFailedPrecondition, "its NodeManager is away");
  wire::Signal& signal = *manager->second->next_response.add_signals();
  *signal.mutable_id() = container.id();
  signal.set_command(command);
  return Ok();
}

void DismissNode(Context& context, NodeId node, wire::NodeState state) {
  if (const Node* known = context.state().nodes.Find(node);
      known != nullptr && known->spec().launched_by() == kYarn)
    context.core.agents().Dismiss(node);
  const auto found = context.by_node.extract(node);
  if (!found) return;
  NodeManager& manager = *found.mapped();
  manager = {.report = manager.report, .version = manager.version, .serial = manager.serial};
  manager.report.set_state(state);
  NotifyMasters(context, manager);
  ScheduleAmReview(context);
  context.inactive_nodes.push_back(NodeManager::KeyOf(manager.report.id()));
  for (; context.inactive_nodes.size() > kMaxInactiveNodes; context.inactive_nodes.pop_front()) {
    const auto oldest = context.node_managers.find(context.inactive_nodes.front());
    if (oldest != context.node_managers.end() && !oldest->second.node)
      context.node_managers.erase(oldest);
  }
}

}  // namespace berth::yarn
