#include "api/yarn/reports.h"

#include <ranges>

#include "api/yarn/resource_manager/am_limit.h"
#include "api/yarn/resource_manager/queues.h"
#include "api/yarn/resource_manager/tokens.h"
#include "base/strings.h"

namespace berth::yarn {
namespace {

std::string ProxyUrlOf(const Context& context, const Application& application) {
  return fmt::format("http://{}/proxy/{}/", context.web, Format(application.id()));
}

wire::ApplicationReport::Usage UsageOf(Context& context, const Application& application) {
  double memory_seconds = application.record.memory_seconds();
  double vcore_seconds = application.record.vcore_seconds();
  for (const auto& [key, container] : application.containers) {
    const double seconds =
        static_cast<double>(context.now_ms() - container->record.creation_time()) / 1000;
    memory_seconds += seconds * container->record.container().size().memory();
    vcore_seconds += seconds * container->record.container().size().vcores();
  }
  wire::ApplicationReport::Usage usage;
  usage.set_containers(static_cast<int32_t>(application.containers.size()));
  *usage.mutable_used() = *usage.mutable_needed() = ToSize(application.used);
  *usage.mutable_reserved() = ToSize({});
  usage.set_memory_seconds(static_cast<int64_t>(memory_seconds));
  usage.set_vcore_seconds(static_cast<int64_t>(vcore_seconds));
  for (const auto& [resource, seconds] : {std::pair("memory-mb", usage.memory_seconds()),
                                          std::pair("vcores", usage.vcore_seconds())}) {
    auto& total = *usage.add_totals();
    total.set_resource(resource);
    total.set_seconds(seconds);
  }
  if (!application.containers.empty())
    usage.set_cluster_percentage(
        static_cast<float>(100 * DominantShare(application.used, context.totals().capacity)));
  return usage;
}

wire::ApplicationReport::Timeout LifetimeOf(const Context& context,
                                            const Application& application) {
  wire::ApplicationReport::Timeout timeout;
  timeout.set_type(kLifetime);
  auto& times = *timeout.mutable_times();
  times.set_type(kLifetime);
  times.set_expiry("UNLIMITED");
  times.set_seconds_left(-1);
  if (const int64_t expiry = application.record.expiry_time(); expiry != 0) {
    times.set_expiry(fmt::format("{}.{:03}+0000",
                                 FormatRfc3339(FromMicros(expiry / 1000 * 1'000'000)).substr(0, 19),
                                 expiry % 1000));
    times.set_seconds_left(
        application.has_ended() ? 0 : std::max<int64_t>(expiry - context.now_ms(), 0) / 1000);
  }
  return timeout;
}

// An empty set of `values` is no filter, and passes everything.
template <class Values, class Value>
bool Passes(const Values& values, const Value& value) {
  return values.empty() || values.contains(value);
}

template <class Texts>
std::set<std::string> Lowered(const Texts& texts) {
  std::set<std::string> lowered;
  for (const std::string& text : texts) lowered.insert(Lower(text));
  return lowered;
}

}  // namespace

std::string LogUrlOf(const wire::Container& container, const std::string& user) {
  if (!container.has_id()) return "";
  return fmt::format("http://{}/node/containerlogs/{}/{}", container.node_http_address(),
                     Format(container.id()), user);
}

std::string OriginalTrackingUrlOf(const stored::YarnApplication::Attempt& attempt) {
  const std::string_view url = Trim(attempt.tracking_url());
  if (url.empty() || url == "N/A") return "";
  return fmt::format("{}{}", url.find("://") == std::string_view::npos ? "http://" : "", url);
}

wire::ApplicationReport Report(Context& context, const Application& application,
                               const std::string& user) {
  const stored::YarnApplication& record = application.record;
  const wire::Submission& submission = application.submission();
  wire::ApplicationReport report;
  *report.mutable_id() = application.id();
  report.set_user(record.user());
  report.set_queue(YarnNameOf(record.queue()));
  report.set_name(submission.name());
  report.set_type(submission.type());
  *report.mutable_tags() = submission.tags();
  report.set_unmanaged(submission.unmanaged());
  report.mutable_priority()->set_value(submission.priority().value());
  report.set_state(record.state());
  report.set_final_status(record.final_status());
  report.set_diagnostics(record.state() == wire::ACCEPTED ? PendingDiagnostics(context, application)
                                                          : record.diagnostics());
  report.set_progress(record.state() == wire::FINISHED ? 1 : application.attempt.progress);
  report.set_submit_time(record.submit_time());
  report.set_start_time(record.submit_time());
  report.set_launch_time(record.attempts(0).launch_time());
  report.set_finish_time(record.finish_time());
  *report.mutable_attempt() = application.current_id();
  report.set_host(application.current().host());
  report.set_rpc_port(application.current().rpc_port());
  report.set_tracking_url(ProxyUrlOf(context, application));
  const std::string& own_url = application.current().tracking_url();
  report.set_original_tracking_url(own_url.empty() ? "N/A" : own_url);
  *report.mutable_usage() = UsageOf(context, application);
  *report.add_timeouts() = LifetimeOf(context, application);
  if (submission.unmanaged() && !application.has_ended() && user == record.user())
    *report.mutable_master_token() = AmRmToken(context.cluster, application.current_id());
  return report;
}

wire::AttemptReport Report(const Context& context, const Application& application, int32_t number) {
  const auto& attempt = application.record.attempts(number - 1);
  wire::AttemptReport report;
  *report.mutable_id() = application.AttemptId(number);
  report.set_host(attempt.host());
  report.set_rpc_port(attempt.rpc_port());
  report.set_tracking_url(ProxyUrlOf(context, application));
  report.set_original_tracking_url(attempt.tracking_url());
  report.set_diagnostics(attempt.diagnostics());
  report.set_state(attempt.state());
  if (attempt.has_master()) *report.mutable_master() = attempt.master().id();
  report.set_start_time(attempt.start_time());
  report.set_finish_time(attempt.finish_time());
  return report;
}

wire::ContainerReport Report(const Container& container) {
  const wire::Container& given = container.record.container();
  wire::ContainerReport report;
  *report.mutable_id() = given.id();
  *report.mutable_size() = given.size();
  *report.mutable_node() = given.node();
  *report.mutable_priority() = given.priority();
  report.set_creation_time(container.record.creation_time());
  report.set_diagnostics(container.completion ? container.completion->diagnostics() : "");
  report.set_log_url(LogUrlOf(given, container.application->record.user()));
  report.set_state(wire::CONTAINER_RUNNING);
  report.set_node_http_address("http://" + given.node_http_address());
  return report;
}

wire::NodeReport Report(const Context& context, const NodeManager& manager) {
  wire::NodeReport report = manager.report;
  const Node* node = manager.node ? context.state().nodes.Find(*manager.node) : nullptr;
  *report.mutable_used() = ToSize(node != nullptr ? node->allocated : Resources());
  report.set_containers(node != nullptr ? static_cast<int32_t>(node->runs) : 0);
  // A cordon is shown as DECOMMISSIONING, which likewise means that running containers go on and no
  // new ones are allocated.
  if (node != nullptr && report.state() == wire::NODE_RUNNING &&
      context.state().CordonOn(*node->description) != nullptr)
    report.set_state(wire::NODE_DECOMMISSIONING);
  return report;
}

std::vector<const Application*> SelectApplications(Context& context,
                                                   const wire::ApplicationFilter& filter,
                                                   const std::string& user) {
  const std::set<int> states(filter.states().begin(), filter.states().end());
  const std::set<std::string> users(filter.users().begin(), filter.users().end());
  const std::set<std::string> queues(filter.queues().begin(), filter.queues().end());
  const std::set<std::string> types = Lowered(filter.types());
  const std::set<std::string> tags = Lowered(filter.tags());
  const auto is_in_queues = [&](const std::string& queue) {
    return Passes(queues, YarnNameOf(queue)) || queues.contains("root." + YarnNameOf(queue)) ||
           queues.contains(queue);
  };
  std::vector<const Application*> selected;
  for (const auto& [number, application] : context.applications | std::views::reverse) {
    if (std::ssize(selected) >= filter.limit()) break;
    const stored::YarnApplication& record = application.record;
    const wire::Submission& submission = application.submission();
    if (Passes(states, record.state()) && Passes(users, record.user()) &&
        is_in_queues(record.queue()) && Passes(types, Lower(submission.type())) &&
        (tags.empty() ||
         std::ranges::any_of(submission.tags(), [&](auto& tag) { return tags.contains(tag); })) &&
        (!filter.has_name() || filter.name() == submission.name()) &&
        (filter.scope() != wire::ApplicationFilter::OWN || record.user() == user) &&
        record.submit_time() >= filter.started_from() &&
        record.submit_time() <= filter.started_to() &&
        record.finish_time() >= filter.finished_from() &&
        record.finish_time() <= filter.finished_to())
      selected.push_back(&application);
  }
  return selected;
}

Result<Application*> GetApplicationOfAttempt(Context& context, const wire::AttemptId& id) {
  ASSIGN_OR_RETURN(Application* const application, context.Get(id.application()));
  if (id.number() >= 1 && id.number() <= application->record.attempts_size()) return application;
  return ThrownAs(kAttemptNotFound, Error(Code::kNotFound, "there is no {}", Format(id)));
}

std::vector<const Container*> ContainersOf(const Application& application, int32_t attempt) {
  std::vector<const Container*> containers;
  for (const auto& [key, container] : application.containers) {
    // Containers that were kept from an earlier attempt now belong to the current one, unless they
    // are being stopped.
    if (attempt == (container->completion ? key.first : application.record.attempts_size()))
      containers.push_back(container);
  }
  return containers;
}

wire::NodeReports ReportNodes(const Context& context, const wire::NodeFilter& filter) {
  const std::set<int> states(filter.states().begin(), filter.states().end());
  wire::NodeReports reports;
  for (const auto& [key, manager] : context.node_managers) {
    wire::NodeReport report = Report(context, manager);
    if (Passes(states, report.state())) *reports.add_reports() = std::move(report);
  }
  return reports;
}

wire::ClusterMetrics::Nodes CountNodes(const Context& context) {
  std::map<wire::NodeState, int32_t> counts;
  for (const auto& [key, manager] : context.node_managers) ++counts[manager.report.state()];
  wire::ClusterMetrics::Nodes nodes;
  nodes.set_total(static_cast<int32_t>(context.by_node.size()));
  nodes.set_active(counts[wire::NODE_RUNNING]);
  nodes.set_unhealthy(counts[wire::NODE_UNHEALTHY]);
  nodes.set_lost(counts[wire::NODE_LOST]);
  nodes.set_shut_down(counts[wire::NODE_SHUTDOWN]);
  return nodes;
}

}  // namespace berth::yarn
