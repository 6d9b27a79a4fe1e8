#include "api/yarn/resource_manager/asks.h"

#include "api/yarn/resource_manager/applications.h"
#include "api/yarn/resource_manager/containers.h"
#include "api/yarn/resource_manager/queues.h"
#include "base/strings.h"
#include "core/admin/queues.h"
#include "model/validation/queue_rules.h"

namespace berth::yarn {
namespace {

// The most asks of one application that are demands at a time. Some ApplicationMasters make a
// separate ask for every container.
constexpr size_t kMaxDemandsPerApplication = 32;

Ask::Key AskKeyOf(const wire::ResourceRequest& request) {
  return {request.priority().value(), request.request_id(),
          std::max<int64_t>(request.size().memory(), 1), std::max(request.size().vcores(), 1)};
}

wire::Resource SizeOf(const Ask::Key& key) {
  return ToSize({int64_t{1000} * key.vcores, key.memory * kMiB});
}

bool NeedsAmContainer(const Application& application) {
  return application.current().state() == wire::ATTEMPT_SCHEDULED;
}

// Appends the nodes of all NodeManagers on `host`.
void AddNodesOf(const Context& context, const std::string& host, std::vector<NodeId>& nodes) {
  for (auto at = context.node_managers.lower_bound({host, 0});
       at != context.node_managers.end() && at->first.first == host; ++at) {
    const std::optional<NodeId> node = at->second.node;
    if (node && context.state().nodes.Find(*node) != nullptr) nodes.push_back(*node);
  }
}

// Whether the ask may be served only on the hosts that it names. All nodes are in one rack, so a
// request for any rack with relax_locality allows every node. Rack names start with '/'.
bool IsStrict(const Ask& ask) {
  return !ask.relax_locality && std::ranges::none_of(ask.localities, [](const auto& locality) {
    return locality.first.starts_with('/') && locality.second.relax_locality;
  });
}

// Whether the blacklist or strict locality rules out `host`.
bool ExcludesHost(const Attempt& attempt, const Ask& ask, const std::string& host) {
  return attempt.blacklist.contains(host) || (IsStrict(ask) && !ask.localities.contains(host));
}

NodePreferences PreferencesOf(Context& context, const Application& application, const Ask& ask) {
  NodePreferences preferences;
  for (const auto& [host, locality] : ask.localities)
    AddNodesOf(context, host, preferences.preferred);
  for (const std::string& host : application.attempt.blacklist)
    AddNodesOf(context, host, preferences.avoided);
  if (IsStrict(ask)) {
    for (const auto& [node, manager] : context.by_node) {
      if (!ask.localities.contains(manager->report.id().host()) &&
          context.state().nodes.Find(node) != nullptr)
        preferences.avoided.push_back(node);
    }
  }
  if (const int attempts = application.record.attempts_size();
      attempts > 1 && NeedsAmContainer(application)) {
    const auto& before = application.record.attempts(attempts - 2);
    // If the previous attempt's AM could not be started, prefer every other node.
    if (const NodeManager* failed = context.Find(before.master().node());
        failed != nullptr && !before.has_launch_time()) {
      preferences.preferred.clear();
      for (const auto& [node, manager] : context.by_node) {
        if (manager != failed && context.state().nodes.Find(node) != nullptr)
          preferences.preferred.push_back(node);
      }
    }
  }
  return preferences;
}

void RemoveDemand(Context& context, Ask& ask) {
  // This fails if the queue was deleted, because the scheduler has then removed the demand itself.
  context.front_ends().RemoveDemand(ask.demand).IgnoreError();
  context.demands.erase(ask.demand);
  context.withdrawn.insert(std::exchange(ask.demand, 0));
}

// Gives the ask a demand with its current count. A demand's preferences cannot change, so it is
// replaced if `refresh_preferences` finds that they differ.
Status SyncDemand(Context& context, Application& application, const Ask::Key& key, Ask& ask,
                  bool refresh_preferences) {
  if (ask.demand == 0 || refresh_preferences) {
    NodePreferences preferences = PreferencesOf(context, application, ask);
    if (ask.demand != 0 && preferences != ask.preferences) RemoveDemand(context, ask);
    ask.preferences = std::move(preferences);
  }
  if (ask.demand != 0) {
    return std::exchange(ask.demanded, ask.count) == ask.count
               ? Ok()
               : context.front_ends().SetCount(ask.demand, ask.count);
  }
  ASSIGN_OR_RETURN(ask.demand,
                   context.front_ends().AddDemand(
                       {.spec = SpecOf(application, SizeOf(key), NeedsAmContainer(application)),
                        .owner = application.owner(),
                        .count = ask.count,
                        .preferences = ask.preferences,
                        .number = application.record.rank()}));
  ask.demanded = ask.count;
  context.demands[ask.demand] = {application.number(), key};
  return Ok();
}

// Chooses which asks are demands. ApplicationMasters expect their priorities to be served in order,
// so only asks of the lowest priority number that still wants containers are chosen.
void ReconcileDemands(Context& context, Application& application, bool refresh_preferences) {
  Attempt& attempt = application.attempt;
  std::set<Ask::Key> wanted;
  for (const auto& [key, ask] : attempt.asks) {
    if (wanted.size() == kMaxDemandsPerApplication ||
        (!wanted.empty() && key.priority != wanted.begin()->priority))
      break;
    if (ask.count > 0) wanted.insert(key);
  }
  for (const Ask::Key& key : std::exchange(attempt.demanding, wanted)) {
    if (wanted.contains(key)) continue;
    Ask& ask = attempt.asks.at(key);
    RemoveDemand(context, ask);
    if (ask.count == 0) attempt.asks.erase(key);
  }
  for (const Ask::Key& key : wanted) {
    const Status placed =
        SyncDemand(context, application, key, attempt.asks.at(key), refresh_preferences);
    if (!placed.ok()) return EndApplication(context, application, wire::FAILED, MessageOf(placed));
  }
}

}  // namespace

v1::JobSpec SpecOf(const Application& application, const wire::Resource& size, bool is_master) {
  v1::JobSpec spec;
  spec.set_queue(application.record.queue());
  spec.set_job_set(Format(application.id()));
  spec.set_priority(application.submission().priority().value());
  spec.add_main()->add_command(is_master ? "application-master" : "container");
  (*spec.mutable_labels())["yarn/application"] = application.submission().name();
  *spec.mutable_resources() = ToResources(size).ToMessage();
  spec.set_launched_by(kYarn);
  spec.set_preemptible(!is_master);
  // berth never runs a container again. Its ApplicationMaster decides whether to ask for another.
  spec.set_preemption_is_final(true);
  spec.set_loss_is_failure(true);
  spec.set_retries(0);
  return spec;
}

Result<wire::Resource> NormalizeSize(Context& context, const std::string& queue,
                                     const wire::Resource& asked) {
  const wire::Resource largest = ToSize(context.totals().largest);
  if (asked.memory() < 0 || asked.vcores() < 0 || asked.memory() > largest.memory() ||
      asked.vcores() > largest.vcores()) {
    return ThrownAs(
        kInvalidResourceRequest,
        Invalid("a container cannot have {} MB and {}: the largest NodeManager has {} MB and {}",
                asked.memory(), Plural(asked.vcores(), "vcore"), largest.memory(),
                Plural(largest.vcores(), "vcore")));
  }
  for (const wire::Resource::Amount& amount : asked.amounts()) {
    if (amount.value() != 0 && amount.name() != "memory-mb" && amount.name() != "vcores")
      return ThrownAs(
          kInvalidResourceRequest,
          Invalid("berth gives containers only memory and vcores, not {}", Quoted(amount.name())));
  }
  const wire::Resource size = SizeOf(
      {.memory = std::max<int64_t>(asked.memory(), 1), .vcores = std::max(asked.vcores(), 1)});
  stored::Template shared;
  *shared.mutable_spec()->mutable_resources() = ToResources(size).ToMessage();
  ASSIGN_OR_RETURN(const Queue* found, FindQueue(context.state(), queue));
  RETURN_IF_ERROR(ThrownAs(kInvalidResourceRequest, ApplyQueue(*found->settings, shared)));
  if (const Resources wanted = ToResources(size);
      WithinLimits(context.state(), queue, wanted) != wanted ||
      WithinUserLimits(context.state(), queue, wanted) != wanted)
    return ThrownAs(
        kInvalidResourceRequest,
        Invalid("{} is more than the limits of queue '{}' allow", FormatResources(wanted), queue));
  return size;
}

Status ValidateRequests(Context& context, const std::string& queue,
                        const ResourceRequests& requests) {
  const wire::Resource* checked = nullptr;
  for (const wire::ResourceRequest& request : requests) {
    if (!request.node_labels().empty())
      return ThrownAs(kInvalidLabelRequest,
                      Invalid("NodeManagers have no labels here, so none has {}",
                              Quoted(request.node_labels())));
    if (request.count() < 0 || request.count() > limits::kArraySize)
      return ThrownAs(kInvalidResourceRequest, Invalid("{} containers are not between 0 and {}",
                                                       request.count(), limits::kArraySize));
    if (request.place().size() > limits::kIdentifierBytes)
      return ThrownAs(kInvalidResourceRequest,
                      Invalid("{} is too long for a host or a rack", Quoted(request.place())));
    // The requests of one ask are adjacent and have the same size, which is checked only once.
    if (request.count() == 0 ||
        (checked != nullptr && checked->SerializeAsString() == request.size().SerializeAsString()))
      continue;
    RETURN_IF_ERROR(NormalizeSize(context, queue, request.size()).status());
    checked = &request.size();
  }
  return Ok();
}

void UpdateAsks(Application& application, const ResourceRequests& requests) {
  auto& asks = application.attempt.asks;
  for (const wire::ResourceRequest& request : requests) {
    Ask& ask = asks[AskKeyOf(request)];
    if (request.place() == "*") {
      ask.count = request.count();
      ask.relax_locality = request.relax_locality();
    } else if (request.count() > 0) {
      ask.localities[request.place()] = {request.count(), request.relax_locality()};
    } else {
      ask.localities.erase(request.place());
    }
  }
  for (const wire::ResourceRequest& request : requests) {
    const auto ask = asks.find(AskKeyOf(request));
    if (ask != asks.end() && ask->second.count == 0 && ask->second.demand == 0) asks.erase(ask);
  }
}

void UpdateDemands(Context& context, Application& application) {
  ReconcileDemands(context, application, /*refresh_preferences=*/true);
}

void RestoreAsk(Context& context, Application& application, const Ask::Key& key,
                const Ask& served) {
  Ask& ask = application.attempt.asks.try_emplace(key, Ask{.relax_locality = served.relax_locality})
                 .first->second;
  ++ask.count;
  for (const auto& [host, locality] : served.localities) ++ask.localities[host].count;
  UpdateDemands(context, application);
}

void RemoveDemands(Context& context, Application& application) {
  for (const Ask::Key& key : std::exchange(application.attempt.demanding, {}))
    RemoveDemand(context, application.attempt.asks.at(key));
}

void AllocateContainers(Context& context, std::span<const GrantChange> changes) {
  std::set<GrantId> revoked;
  for (const GrantChange& change : changes) {
    if (change.revoked) revoked.insert(change.grant.id);
  }
  // The applications that got a grant. The value is true if one had to be released, which suggests
  // that the demand's preferences are out of date.
  std::map<int32_t, bool> touched;
  for (const auto& [grant, is_revocation] : changes) {
    const auto demand = context.demands.find(grant.demand);
    if (context.withdrawn.contains(grant.demand))
      context.front_ends().Release(grant.id).IgnoreError();
    if (is_revocation || demand == context.demands.end()) continue;
    const auto [number, key] = demand->second;
    Application& application = context.applications.at(number);
    Ask& ask = application.attempt.asks.at(key);
    --ask.demanded;
    bool& is_stale = touched[number];
    const auto manager = context.by_node.find(grant.node);
    if (revoked.contains(grant.id) || ask.count == 0 || manager == context.by_node.end() ||
        ExcludesHost(application.attempt, ask, manager->second->report.id().host())) {
      context.front_ends().Release(grant.id).IgnoreError();
      is_stale = true;
      continue;
    }
    Ask served{.count = 1, .relax_locality = !IsStrict(ask)};
    --ask.count;
    if (const auto locality = ask.localities.find(manager->second->report.id().host());
        locality != ask.localities.end()) {
      served.localities[locality->first].count = 1;
      --locality->second.count;
      if (locality->second.count == 0) ask.localities.erase(locality);
    }
    const Status made =
        MakeContainer(context, application, *manager->second, grant, {key, std::move(served)});
    if (made.ok()) continue;
    context.front_ends().Release(grant.id).IgnoreError();
    EndApplication(context, application, wire::FAILED, MessageOf(made));
  }
  for (const auto& [number, is_stale] : touched) {
    if (const auto found = context.applications.find(number); found != context.applications.end())
      ReconcileDemands(context, found->second, is_stale);
  }
}

}  // namespace berth::yarn
