#include "api/yarn/rest/documents.h"

#include <boost/json/serialize.hpp>

#include "api/yarn/queue_reports.h"
#include "api/yarn/reports.h"
#include "api/yarn/resource_manager/queues.h"
#include "base/os/system.h"
#include "base/strings.h"

namespace berth::yarn {
namespace {

using Object = boost::json::object;

Json QueueJson(const QueueStatus& queue) {
  const double used = 100 * queue.used_capacity / queue.absolute_capacity;
  const Object partition = {{"partitionName", ""},
                            {"capacity", 100 * queue.capacity},
                            {"usedCapacity", used},
                            {"maxCapacity", 100 * queue.max_capacity},
                            {"absoluteCapacity", 100 * queue.absolute_capacity},
                            {"absoluteUsedCapacity", 100 * queue.used_capacity},
                            {"absoluteMaxCapacity", 100 * queue.max_capacity}};
  Object out = partition;
  out.erase("partitionName");
  out["capacities"] = ObjectWith("queueCapacitiesByPartition", boost::json::array(1, partition));
  out["queueName"] = queue.name.empty() ? "root" : YarnNameOf(queue.name);
  out["queuePath"] = queue.name.empty() ? "root" : "root." + YarnNameOf(queue.name);
  out["weight"] = queue.weight;
  out["state"] = queue.is_cordoned ? "STOPPED" : "RUNNING";
  out["numApplications"] = queue.running + queue.accepted;
  out["resourcesUsed"] = SizeJson(ToSize(queue.used));
  if (queue.name.empty()) out["type"] = "capacityScheduler";
  if (queue.children.empty() && !queue.name.empty()) {
    out["type"] = "capacitySchedulerLeafQueueInfo";
    out["numActiveApplications"] = queue.running;
    out["numPendingApplications"] = queue.accepted;
    out["numContainers"] = queue.containers;
    return out;
  }
  boost::json::array children;
  for (const QueueStatus& child : queue.children) children.push_back(QueueJson(child));
  out["queues"] = ObjectWith("queue", std::move(children));
  return out;
}

}  // namespace

Json ObjectWith(std::string_view name, Json value) {
  Object object;
  object[name] = std::move(value);
  return object;
}

Json SizeJson(const wire::Resource& size) {
  return Object{{"memory", size.memory()}, {"vCores", size.vcores()}};
}

Json InfoJson(const Context& context, Time start_time) {
  const std::string build = fmt::format("berth {}", Version());
  return Object{{"id", context.cluster.timestamp()},
                {"startedOn", EpochMillis(start_time)},
                {"state", "STARTED"},
                {"haState", "ACTIVE"},
                {"resourceManagerVersion", kHadoopVersion},
                {"resourceManagerBuildVersion", build},
                {"resourceManagerVersionBuiltOn", ""},
                {"hadoopVersion", kHadoopVersion},
                {"hadoopBuildVersion", build},
                {"hadoopVersionBuiltOn", ""}};
}

Json MetricsJson(Context& context) {
  std::map<wire::ApplicationState, int64_t> applications;
  Resources used;
  int64_t wanted = 0;
  for (const auto& [number, application] : context.applications) {
    ++applications[application.record.state()];
    used.Add(application.used);
    for (const auto& [key, ask] : application.attempt.asks) wanted += ask.count;
  }
  const wire::Resource allocated = ToSize(used);
  const wire::Resource available = ToSize(context.totals().free);
  const wire::Resource total = ToSize(context.totals().capacity);
  std::map<wire::NodeState, int64_t> nodes;
  for (const auto& [key, manager] : context.node_managers)
    ++nodes[Report(context, manager).state()];
  return Object{{"appsSubmitted", context.applications.size()},
                {"appsCompleted", applications[wire::FINISHED]},
                {"appsPending", applications[wire::ACCEPTED]},
                {"appsRunning", applications[wire::RUNNING]},
                {"appsFailed", applications[wire::FAILED]},
                {"appsKilled", applications[wire::KILLED]},
                {"reservedMB", 0},
                {"availableMB", available.memory()},
                {"allocatedMB", allocated.memory()},
                {"totalMB", total.memory()},
                {"reservedVirtualCores", 0},
                {"availableVirtualCores", available.vcores()},
                {"allocatedVirtualCores", allocated.vcores()},
                {"totalVirtualCores", total.vcores()},
                {"containersAllocated", context.containers.size()},
                {"containersReserved", 0},
                {"containersPending", wanted},
                {"totalNodes", context.node_managers.size()},
                {"activeNodes", nodes[wire::NODE_RUNNING]},
                {"lostNodes", nodes[wire::NODE_LOST]},
                {"unhealthyNodes", nodes[wire::NODE_UNHEALTHY]},
                {"decommissioningNodes", nodes[wire::NODE_DECOMMISSIONING]},
                {"decommissionedNodes", 0},
                {"rebootedNodes", 0},
                {"shutdownNodes", nodes[wire::NODE_SHUTDOWN]}};
}

Json SchedulerJson(Context& context) {
  return ObjectWith("schedulerInfo", QueueJson(BuildQueueTree(context)));
}

Json LifetimeJson(Context& context, const Application& application) {
  const wire::ApplicationReport report = Report(context, application, "");
  return Object{{"type", "LIFETIME"},
                {"expiryTime", report.timeouts(0).times().expiry()},
                {"remainingTimeInSeconds", report.timeouts(0).times().seconds_left()}};
}

Json ApplicationJson(Context& context, const Application& application) {
  const wire::ApplicationReport report = Report(context, application, "");
  const wire::Container& master = application.current().master();
  return Object{
      {"id", Format(report.id())},
      {"user", report.user()},
      {"name", report.name()},
      {"queue", report.queue()},
      {"state", NameOf(report.state())},
      {"finalStatus", NameOf(report.final_status())},
      {"progress", 100.0 * report.progress()},
      {"trackingUI", application.has_ended()           ? "History"
                     : report.state() == wire::RUNNING ? "ApplicationMaster"
                                                       : "UNASSIGNED"},
      {"trackingUrl", report.tracking_url()},
      {"diagnostics", report.diagnostics()},
      {"clusterId", context.cluster.timestamp()},
      {"applicationType", report.type()},
      {"applicationTags", fmt::to_string(fmt::join(report.tags(), ","))},
      {"priority", report.priority().value()},
      {"startedTime", report.start_time()},
      {"launchTime", report.launch_time()},
      {"finishedTime", report.finish_time()},
      {"elapsedTime",
       (application.has_ended() ? report.finish_time() : context.now_ms()) - report.start_time()},
      {"amContainerLogs", LogUrlOf(master, report.user())},
      {"amHostHttpAddress", master.node_http_address()},
      {"allocatedMB", report.usage().used().memory()},
      {"allocatedVCores", report.usage().used().vcores()},
      {"runningContainers", report.usage().containers()},
      {"memorySeconds", report.usage().memory_seconds()},
      {"vcoreSeconds", report.usage().vcore_seconds()},
      {"clusterUsagePercentage", report.usage().cluster_percentage()},
      {"unmanagedApplication", report.unmanaged()}};
}

Json AttemptJson(const Application& application, int32_t number) {
  const auto& attempt = application.record.attempts(number - 1);
  const wire::Container& master = attempt.master();
  return Object{{"id", number},
                {"appAttemptId", Format(application.AttemptId(number))},
                {"appAttemptState", NameOf(attempt.state())},
                {"startTime", attempt.start_time()},
                {"finishedTime", attempt.finish_time()},
                {"containerId", master.has_id() ? Format(master.id()) : ""},
                {"nodeId", master.has_id() ? Format(master.node()) : ""},
                {"nodeHttpAddress", master.node_http_address()},
                {"logsLink", LogUrlOf(master, application.record.user())},
                {"diagnosticsInfo", attempt.diagnostics()}};
}

Json ContainerJson(const Context& context, const Container& container) {
  const wire::ContainerReport report = Report(container);
  return Object{{"containerId", Format(report.id())},
                {"allocatedMB", report.size().memory()},
                {"allocatedVCores", report.size().vcores()},
                {"assignedNodeId", Format(report.node())},
                {"nodeId", Format(report.node())},
                {"nodeHttpAddress", report.node_http_address()},
                {"priority", report.priority().value()},
                {"startedTime", report.creation_time()},
                {"finishedTime", 0},
                {"elapsedTime", context.now_ms() - report.creation_time()},
                {"logUrl", report.log_url()},
                {"containerState", NameOf(report.state())}};
}

Json NodeJson(const Context& context, const NodeManager& manager) {
  const wire::NodeReport report = Report(context, manager);
  Resources free;
  if (manager.node) {
    free = ToResources(report.capability());
    free.Add(ToResources(report.used()), -1);
  }
  return Object{{"id", Format(report.id())},
                {"rack", report.rack()},
                {"state", NameOf(report.state())},
                {"nodeHostName", report.id().host()},
                {"nodeHTTPAddress", report.http_address()},
                {"lastHealthUpdate", report.health_time()},
                {"healthReport", report.health_report()},
                {"version", manager.version},
                {"numContainers", report.containers()},
                {"usedMemoryMB", report.used().memory()},
                {"availMemoryMB", ToSize(free).memory()},
                {"usedVirtualCores", report.used().vcores()},
                {"availableVirtualCores", ToSize(free).vcores()},
                {"totalResource", SizeJson(report.capability())}};
}

std::string ToXml(std::string_view name, const Json& value) {
  std::string inner;
  if (const auto* items = value.if_array()) {
    for (const Json& item : *items) inner += ToXml(name, item);
    return inner;
  }
  if (const auto* members = value.if_object()) {
    for (const auto& member : *members) inner += ToXml(member.key(), member.value());
  } else {
    inner =
        value.is_string() ? EscapeMarkup(Printable(value.get_string(), "\n\t")) : serialize(value);
  }
  return fmt::format("<{0}>{1}</{0}>", name, inner);
}

}  // namespace berth::yarn
