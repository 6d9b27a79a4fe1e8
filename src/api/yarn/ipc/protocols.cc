#include "api/yarn/ipc/protocols.h"

#include "api/yarn/queue_reports.h"
#include "api/yarn/reports.h"
#include "api/yarn/resource_manager/application_masters.h"
#include "api/yarn/resource_manager/applications.h"
#include "api/yarn/resource_manager/node_managers.h"
#include "api/yarn/resource_manager/queues.h"

namespace berth::yarn {
namespace {

using hadoop::IpcCaller;
using hadoop::IpcProtocol;
using User = const std::string&;

// Deduces the request type from the third parameter of a handler lambda.
template <class Serve>
struct Signature : Signature<decltype(&Serve::operator())> {};
template <class Class, class Returned, class Who, class Given>
struct Signature<Returned (Class::*)(Context&, Who, Given) const> {
  using Request = std::remove_cvref_t<Given>;
};

template <class T>
Result<std::string> Serialized(const T& message) {
  return message.SerializeAsString();
}
template <class T>
Result<std::string> Serialized(const Result<T>& message) {
  RETURN_IF_ERROR(message.status());
  return message->SerializeAsString();
}
Result<std::string> Serialized(const Status& status) {
  RETURN_IF_ERROR(status);
  return "";
}

// Gives an error the Java exception to throw, unless it has one. Overload becomes an exception that
// makes Hadoop's clients retry.
Status WithJavaClass(const Status& cause) {
  if (!hadoop::JavaClassOf(cause).empty()) return cause;
  return ThrownAs(cause.code() == Code::kResourceExhausted ? hadoop::kRetriable : kYarnException,
                  cause);
}

// Registers the methods of one protocol.
class MethodTable {
 public:
  MethodTable(Dispatcher dispatcher, IpcProtocol& protocol)
      : dispatcher_(std::move(dispatcher)), protocol_(protocol) {}

  // `serve(context, user, request)` runs on the core's thread, and returns a message, a Result or a
  // Status. In a protocol that needs a token, `user` is the token's serialized identifier.
  template <class Serve>
  void Add(const char* name, Serve serve) {
    using Request = Signature<Serve>::Request;
    Add(name, Request::default_instance(), [serve](Context& context, User user, Message& request) {
      return Serialized(serve(context, user, static_cast<Request&>(request)));
    });
  }

 private:
  void Add(const char* name, const Message& type,
           const std::function<Result<std::string>(Context&, User, Message&)>& serve) {
    const auto enter = [dispatcher = dispatcher_, serve](const IpcCaller& caller, Message& given,
                                                         Reply<std::string> reply) {
      const std::shared_ptr<Message> request(given.New());
      given.GetReflection()->Swap(&given, request.get());
      dispatcher.Run<std::string>(
          [serve, request, user = caller.user + caller.identifier](Context& context) {
            return serve(context, user, *request);
          },
          [reply = std::move(reply)](Result<std::string> response) {
            reply(response.ok() ? std::move(response) : WithJavaClass(response.status()));
          },
          request->ByteSizeLong());
    };
    protocol_.methods[name] = {&type, enter};
  }

  Dispatcher dispatcher_;
  IpcProtocol& protocol_;
};

// Returns the application if it belongs to `user`. IPC callers are not authenticated, so none of
// them is an administrator.
Result<Application*> GetOwn(Context& context, User user, const wire::ApplicationId& id) {
  ASSIGN_OR_RETURN(Application* const application, context.Get(id));
  if (application->record.user() == user) return application;
  return ThrownAs(hadoop::kAccessDenied, Error(Code::kPermissionDenied, "{} is {}'s, not {}'s",
                                               Format(id), application->record.user(), user));
}

void AddClientChanges(MethodTable table) {
  table.Add("getNewApplication",
            [](Context& context, User, wire::Nothing&) { return NewApplication(context); });
  table.Add("submitApplication", [](Context& context, User user, wire::SubmitRequest& request) {
    return SubmitApplication(context, std::move(*request.mutable_submission()), user);
  });
  table.Add("forceKillApplication",
            [](Context& context, User user, wire::KillRequest& request) -> Result<wire::Done> {
              ASSIGN_OR_RETURN(Application* const application, GetOwn(context, user, request.id()));
              KillApplication(context, *application, user, request.diagnostics());
              wire::Done done;
              done.set_done(true);
              return done;
            });
  table.Add("failApplicationAttempt", [](Context& context, User user, wire::OfAttempt& request) {
    ASSIGN_OR_RETURN(Application* const application,
                     GetOwn(context, user, request.id().application()));
    RETURN_IF_ERROR(GetApplicationOfAttempt(context, request.id()).status());
    if (request.id().number() == application->record.attempts_size())
      FailAttempt(context, *application, user + " asked for that", /*counts=*/true);
    return Ok();
  });
  table.Add("moveApplicationAcrossQueues",
            [](Context& context, User user, wire::MoveRequest& request) {
              ASSIGN_OR_RETURN(Application* const application, GetOwn(context, user, request.id()));
              return MoveApplication(context, *application, request.queue());
            });
  table.Add("updateApplicationPriority",
            [](Context& context, User user,
               wire::PriorityRequest& request) -> Result<wire::PriorityResponse> {
              ASSIGN_OR_RETURN(Application* const application, GetOwn(context, user, request.id()));
              RETURN_IF_ERROR(SetPriority(context, *application, request.priority().value()));
              wire::PriorityResponse response;
              response.mutable_priority()->set_value(request.priority().value());
              return response;
            });
  table.Add("updateApplicationTimeouts",
            [](Context& context, User user,
               wire::TimeoutsRequest& request) -> Result<wire::TimeoutsResponse> {
              ASSIGN_OR_RETURN(Application* const application, GetOwn(context, user, request.id()));
              if (request.expiries_size() != 1)
                return Invalid("give one time-out, that of the lifetime");
              RETURN_IF_ERROR(SetExpiry(context, *application, request.expiries(0).time()));
              wire::TimeoutsResponse response;
              *response.mutable_expiries() = request.expiries();
              return response;
            });
  table.Add("signalToContainer", [](Context& context, User user, wire::Signal& signal) {
    RETURN_IF_ERROR(GetOwn(context, user, signal.id().attempt().application()).status());
    ASSIGN_OR_RETURN(const Container* container, context.Get(signal.id()));
    return SendSignal(context, *container, signal.command());
  });
}

// On the wire a response with one report is the same as a list of one, so both use one message.
void AddApplicationQueries(MethodTable table) {
  table.Add("getApplicationReport",
            [](Context& context, User user,
               wire::OfApplication& request) -> Result<wire::ApplicationReports> {
              ASSIGN_OR_RETURN(const Application* application, context.Get(request.id()));
              wire::ApplicationReports reports;
              *reports.add_reports() = Report(context, *application, user);
              return reports;
            });
  table.Add("getApplications", [](Context& context, User user, wire::ApplicationFilter& filter) {
    wire::ApplicationReports reports;
    for (const Application* application : SelectApplications(context, filter, user))
      *reports.add_reports() = Report(context, *application, user);
    return reports;
  });
  table.Add("getApplicationAttemptReport",
            [](Context& context, User, wire::OfAttempt& request) -> Result<wire::AttemptReports> {
              ASSIGN_OR_RETURN(const Application* application,
                               GetApplicationOfAttempt(context, request.id()));
              wire::AttemptReports reports;
              *reports.add_reports() = Report(context, *application, request.id().number());
              return reports;
            });
  table.Add(
      "getApplicationAttempts",
      [](Context& context, User, wire::OfApplication& request) -> Result<wire::AttemptReports> {
        ASSIGN_OR_RETURN(const Application* application, context.Get(request.id()));
        wire::AttemptReports reports;
        for (int32_t number = 1; number <= application->record.attempts_size(); ++number)
          *reports.add_reports() = Report(context, *application, number);
        return reports;
      });
  table.Add(
      "getContainerReport",
      [](Context& context, User, wire::OfContainer& request) -> Result<wire::ContainerReports> {
        ASSIGN_OR_RETURN(const Container* container, context.Get(request.id()));
        wire::ContainerReports reports;
        *reports.add_reports() = Report(*container);
        return reports;
      });
  table.Add("getContainers",
            [](Context& context, User, wire::OfAttempt& request) -> Result<wire::ContainerReports> {
              ASSIGN_OR_RETURN(const Application* application,
                               GetApplicationOfAttempt(context, request.id()));
              wire::ContainerReports reports;
              for (const Container* container : ContainersOf(*application, request.id().number()))
                *reports.add_reports() = Report(*container);
              return reports;
            });
}

void AddClusterQueries(MethodTable table) {
  table.Add("getClusterNodes", [](Context& context, User, wire::NodeFilter& filter) {
    return ReportNodes(context, filter);
  });
  table.Add("getClusterMetrics", [](Context& context, User, wire::Nothing&) {
    wire::ClusterMetrics metrics;
    *metrics.mutable_nodes() = CountNodes(context);
    return metrics;
  });
  table.Add("getQueueInfo", [](Context& context, User, wire::QueueRequest& request) {
    return ReportQueue(context, request);
  });
  table.Add("getQueueUserAcls", [](Context& context, User, wire::Nothing&) {
    wire::QueueRights rights;
    context.state().queues.ForEach([&](const Queue& queue) {
      if (!IsOpenToYarn(context.settings, queue.name())) return;
      wire::QueueRights::OfQueue& one = *rights.add_queues();
      one.set_name(YarnNameOf(queue.name()));
      one.add_rights(wire::QueueRights::OfQueue::SUBMIT_APPLICATIONS);
    });
    return rights;
  });
  table.Add("getResourceTypeInfo", [](Context&, User, wire::Nothing&) { return ResourceTypes(); });
  // Clients take this exception to mean that there are no profiles.
  for (const char* name : {"getResourceProfiles", "getResourceProfile"}) {
    table.Add(name, [](Context&, User, wire::Nothing&) {
      return ThrownAs("org.apache.hadoop.yarn.exceptions.YARNFeatureNotEnabledException",
                      Invalid("berth has no resource profiles"));
    });
  }
  // Nodes have neither labels nor attributes.
  for (const char* name :
       {"getClusterNodeLabels", "getNodeToLabels", "getLabelsToNodes", "getClusterNodeAttributes",
        "getAttributesToNodes", "getNodesToAttributes"})
    table.Add(name, [](Context&, User, wire::Nothing&) { return Ok(); });
}

wire::AttemptId AttemptOfToken(const std::string& identifier) {
  wire::MasterIdentifier parsed;
  parsed.ParseFromString(identifier);
  return parsed.attempt();
}

void AddMasterCalls(MethodTable table) {
  table.Add("registerApplicationMaster",
            [](Context& context, User token, wire::RegisterMasterRequest& request) {
              return RegisterApplicationMaster(context, AttemptOfToken(token), request);
            });
  table.Add("allocate", [](Context& context, User token, wire::AllocateRequest& request) {
    return Allocate(context, AttemptOfToken(token), request);
  });
  table.Add("finishApplicationMaster",
            [](Context& context, User token, wire::FinishMasterRequest& request) {
              return FinishApplicationMaster(context, AttemptOfToken(token), request);
            });
}

void AddNodeCalls(MethodTable table) {
  table.Add("registerNodeManager", [](Context& context, User, wire::RegisterNodeRequest& request) {
    return RegisterNode(context, request);
  });
  table.Add("nodeHeartbeat", [](Context& context, User, wire::HeartbeatRequest& request) {
    return Heartbeat(context, request.status());
  });
  table.Add("unRegisterNodeManager", [](Context& context, User, wire::OfNode& request) {
    if (const NodeManager* manager = context.Find(request.id());
        manager != nullptr && manager->node)
      DismissNode(context, *manager->node, wire::NODE_SHUTDOWN);
    return Ok();
  });
}

void AddAdminCalls(MethodTable table) {
  // These succeed and do nothing. berth reads none of the files that they would reload, and knows
  // no groups.
  for (const char* name :
       {"refreshQueues", "refreshNodes", "refreshNodesResources", "refreshAdminAcls",
        "refreshServiceAcls", "refreshClusterMaxPriority", "refreshUserToGroupsMappings",
        "refreshSuperUserGroupsConfiguration", "checkForDecommissioningNodes", "getGroupsForUser"})
    table.Add(name, [](Context&, User, wire::Nothing&) { return Ok(); });
  for (const char* name :
       {"updateNodeResource", "addToClusterNodeLabels", "removeFromClusterNodeLabels",
        "replaceLabelsOnNodes", "mapAttributesToNodes"}) {
    table.Add(name, [](Context&, User user, wire::Nothing&) {
      return ThrownAs(hadoop::kAccessDenied,
                      Error(Code::kPermissionDenied,
                            "yarn:{} is not an administrator; use berth's own commands", user));
    });
  }
}

}  // namespace

std::map<std::string, IpcProtocol> Protocols(const Dispatcher& dispatcher) {
  std::map<std::string, IpcProtocol> all;
  IpcProtocol& clients = all["org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"];
  AddClientChanges({dispatcher, clients});
  AddApplicationQueries({dispatcher, clients});
  AddClusterQueries({dispatcher, clients});
  IpcProtocol& masters = all["org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"];
  masters.needs_token = true;
  AddMasterCalls({dispatcher, masters});
  AddNodeCalls({dispatcher, all["org.apache.hadoop.yarn.server.api.ResourceTrackerPB"]});
  AddAdminCalls({dispatcher,
                 all["org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB"]});
  return all;
}

}  // namespace berth::yarn
