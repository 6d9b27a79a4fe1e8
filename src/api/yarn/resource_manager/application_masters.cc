#include "api/yarn/resource_manager/application_masters.h"

#include "api/yarn/resource_manager/applications.h"
#include "api/yarn/resource_manager/asks.h"
#include "api/yarn/resource_manager/containers.h"
#include "api/yarn/resource_manager/queues.h"
#include "api/yarn/resource_manager/tokens.h"
#include "base/utf8.h"

namespace berth::yarn {
namespace {

constexpr int kPassesPerCall = 4;
constexpr int kPlacementsPerPass = 128;
// The most allocated containers, and the most completed ones, in one response. The rest follow in
// the next.
constexpr int kMaxContainersPerResponse = 2000;
// The limit on an attempt's asks, and also on the hosts in its blacklist.
constexpr size_t kMaxAsks = 100'000;

// Returns the application if `id` is its current attempt, and the application is active or has
// FINISHED. Otherwise fails with the exception that makes an ApplicationMaster shut down.
Result<Application*> GetByCurrentAttempt(Context& context, const wire::AttemptId& id) {
  Application* application = context.Find(id.application());
  if (application == nullptr || id.number() != application->record.attempts_size() ||
      (application->has_ended() && application->record.state() != wire::FINISHED))
    return ThrownAs(kAttemptNotFound, Error(Code::kNotFound, "{} has ended", Format(id)));
  return application;
}

Status NotRegistered(const wire::AttemptId& id) {
  return ThrownAs(kMasterNotRegistered,
                  Invalid("the master of {} must register first", Format(id)));
}

void SetTrackingUrl(Application& application, const std::string& url) {
  application.current().set_tracking_url(Shorten(url, 2 * limits::kTextBytes));
}

// Adds an NMToken for `node`, unless the attempt has had one since that NodeManager last
// registered.
void AddNmToken(Context& context, Application& application, const wire::NodeId& node,
                google::protobuf::RepeatedPtrField<wire::NodeToken>& tokens) {
  const NodeManager* manager = context.Find(node);
  if (manager != nullptr && !application.attempt.nodes_with_token.insert(manager->serial).second)
    return;
  wire::NodeToken& added = *tokens.Add();
  *added.mutable_node() = node;
  *added.mutable_token() = NmToken(context.cluster, application, node);
}

Status CheckAllocate(Context& context, const Application& application,
                     const wire::AllocateRequest& request) {
  if (!request.scheduling_requests().empty())
    return ThrownAs(kInvalidResourceRequest,
                    Invalid("berth has no placement constraints; ask with resource requests"));
  if (application.attempt.asks.size() > kMaxAsks || application.attempt.blacklist.size() > kMaxAsks)
    return ThrownAs(kInvalidResourceRequest,
                    Invalid("it has more than {} asks, or hosts on its blacklist", kMaxAsks));
  for (const wire::ContainerId& id : request.released()) {
    if (context.Find(id.attempt().application()) != &application)
      return ThrownAs(kInvalidContainerRelease,
                      Invalid("{} is not of {}", Format(id), Format(application.id())));
  }
  return ValidateRequests(context, application.record.queue(), request.rows());
}

void ApplyAllocateRequest(Context& context, Application& application,
                          const wire::AllocateRequest& request) {
  Attempt& attempt = application.attempt;
  for (const wire::ContainerId& id : std::exchange(application.unacknowledged, {}))
    context.DeleteContainerRecord(id);
  attempt.progress = request.progress() > 0 ? std::min(request.progress(), 1.0F) : 0;
  if (request.has_tracking_url()) SetTrackingUrl(application, request.tracking_url());
  for (const std::string& host : request.blacklist().additions())
    attempt.blacklist.insert(host.substr(0, limits::kIdentifierBytes));
  for (const std::string& host : request.blacklist().removals()) attempt.blacklist.erase(host);
  for (const wire::ContainerId& id : request.released()) {
    Container* container = context.Find(id);
    if (container == nullptr || container->record.is_master()) continue;
    // ApplicationMasters often release containers that they never started. Such a container ends at
    // once, without waiting for a heartbeat.
    container->is_acquired = HasStarted(context, *container);
    StopContainer(context, *container, kAborted, "its master released it");
  }
  UpdateAsks(application, request.rows());
  UpdateDemands(context, application);
}

void FillAllocateResponse(Context& context, Application& application,
                          wire::AllocateResponse& response) {
  Attempt& attempt = application.attempt;
  auto job = attempt.newly_allocated.begin();
  for (; job != attempt.newly_allocated.end() &&
         response.allocated_size() < kMaxContainersPerResponse;
       ++job) {
    const auto found = context.containers.find(*job);
    if (found == context.containers.end()) continue;
    Container& container = found->second;
    container.is_acquired = true;
    container.ask_to_restore.reset();
    wire::Container& given = *response.add_allocated() = container.record.container();
    *given.mutable_token() = ContainerToken(context, container);
    AddNmToken(context, application, given.node(), *response.mutable_node_tokens());
  }
  attempt.newly_allocated.erase(attempt.newly_allocated.begin(), job);
  for (auto& ends = application.completed;
       !ends.empty() && response.completed_size() < kMaxContainersPerResponse; ends.pop_front()) {
    application.unacknowledged.push_back(ends.front().id());
    *response.add_completed() = std::move(ends.front());
  }
  for (auto& [key, report] : std::exchange(attempt.updated_nodes, {}))
    *response.add_updated_nodes() = std::move(report);
  const ClusterTotals& totals = context.totals();
  response.set_cluster_nodes(totals.nodes);
  const Resources for_user =
      WithinUserLimits(context.state(), application.record.queue(), totals.free);
  *response.mutable_headroom() = ToSize(WithinLimits(context.state(), application.record.queue(),
                                                     for_user, /*less_what_is_used=*/true));
  response.mutable_priority()->set_value(application.submission().priority().value());
}

}  // namespace

wire::ResourceTypes ResourceTypes() {
  wire::ResourceTypes all;
  for (const auto& [name, units] : {std::pair("memory-mb", "Mi"), std::pair("vcores", "")}) {
    wire::ResourceType& type = *all.add_types();
    type.set_name(name);
    type.set_units(units);
    type.set_type(0);
  }
  return all;
}

Result<wire::RegisterMasterResponse> RegisterApplicationMaster(
    Context& context, const wire::AttemptId& id, const wire::RegisterMasterRequest& request) {
  ASSIGN_OR_RETURN(Application* const found, GetByCurrentAttempt(context, id));
  Application& application = *found;
  // Registering again is allowed until the first Allocate, because the response may have been lost.
  if (application.has_ended() || application.attempt.last_response.has_response_id())
    return ThrownAs(kInvalidMasterRequest, Invalid("Application Master is already registered : {}",
                                                   Format(id.application())));
  application.attempt.is_registered = true;
  application.attempt.nodes_with_token.clear();
  ResetAmLiveness(context, application);
  auto& attempt = application.current();
  attempt.set_state(wire::ATTEMPT_RUNNING);
  attempt.set_host(Shorten(request.host(), limits::kTextBytes));
  attempt.set_rpc_port(request.rpc_port());
  SetTrackingUrl(application, request.tracking_url());
  application.record.set_state(wire::RUNNING);
  context.Save(application);

  wire::RegisterMasterResponse response;
  *response.mutable_largest() = ToSize(context.totals().largest);
  *response.mutable_acls() = application.submission().master().acls();
  response.set_queue(YarnNameOf(application.record.queue()));
  response.add_counted(wire::RegisterMasterResponse::MEMORY);
  response.add_counted(wire::RegisterMasterResponse::CPU);
  *response.mutable_resource_types() = ResourceTypes().types();
  for (const auto& [key, container] : application.containers) {
    if (key.first == id.number() || container->completion) continue;
    const wire::Container& kept = *response.add_earlier_containers() =
        container->record.container();
    AddNmToken(context, application, kept.node(), *response.mutable_earlier_node_tokens());
  }
  return response;
}

Result<wire::AllocateResponse> Allocate(Context& context, const wire::AttemptId& id,
                                        const wire::AllocateRequest& request) {
  ASSIGN_OR_RETURN(Application * application, GetByCurrentAttempt(context, id));
  wire::AllocateResponse response;
  response.set_response_id(NextResponseId(request.response_id()));
  // After an ApplicationMaster has finished, its heartbeat thread may still call. That is no error.
  if (!application->has_ended()) {
    const Attempt& attempt = application->attempt;
    if (!attempt.is_registered) return NotRegistered(id);
    ResetAmLiveness(context, *application);
    if (attempt.last_response.has_response_id() &&
        response.response_id() == attempt.last_response.response_id())
      return attempt.last_response;
    if (request.response_id() != attempt.last_response.response_id()) {
      // Hadoop's client parses the expected id out of this message, so the wording must not change.
      return ThrownAs(
          kInvalidMasterRequest,
          Invalid("Invalid responseId in AllocateRequest from application attempt: {}, expect "
                  "responseId to be {}, but get {}",
                  Format(id), attempt.last_response.response_id(), request.response_id()));
    }
    RETURN_IF_ERROR(CheckAllocate(context, *application, request));
    ApplyAllocateRequest(context, *application, request);
    // Serving one priority turns the asks of the next into demands, so several passes may be
    // needed.
    for (int pass = 0; pass < kPassesPerCall && context.core.Advance(kPlacementsPerPass);) ++pass;
    ASSIGN_OR_RETURN(application, GetByCurrentAttempt(context, id));
  }
  for (const std::string& update : request.container_updates()) {
    wire::AllocateResponse::UpdateError& error = *response.add_update_errors();
    error.set_reason("berth does not change a container");
    error.set_update(update);
  }
  FillAllocateResponse(context, *application, response);
  if (!application->has_ended()) application->attempt.last_response = response;
  return response;
}

Result<wire::Done> FinishApplicationMaster(Context& context, const wire::AttemptId& id,
                                           const wire::FinishMasterRequest& request) {
  ASSIGN_OR_RETURN(Application* const application, GetByCurrentAttempt(context, id));
  if (!application->has_ended()) {
    if (application->record.state() != wire::RUNNING) return NotRegistered(id);
    application->record.set_final_status(request.final_status());
    SetTrackingUrl(*application, request.tracking_url());
    EndApplication(context, *application, wire::FINISHED, request.diagnostics());
  }
  wire::Done done;
  done.set_done(true);
  return done;
}

}  // namespace berth::yarn
