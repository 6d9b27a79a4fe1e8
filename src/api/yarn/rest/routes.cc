#include "api/yarn/rest/routes.h"

#include "api/yarn/permissions.h"
#include "api/yarn/reports.h"
#include "api/yarn/resource_manager/applications.h"
#include "api/yarn/resource_manager/node_managers.h"
#include "api/yarn/resource_manager/queues.h"
#include "api/yarn/rest/documents.h"
#include "api/yarn/rest/handler.h"
#include "api/yarn/rest/submission.h"
#include "api/yarn/rest/web_proxy.h"
#include "auth/permissions.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "model/validation/queue_rules.h"

namespace berth::yarn {
namespace {

using Array = boost::json::array;

using ApplicationHandler =
    std::function<Result<RestResponse>(Context&, const RestRequest&, Application&)>;

// Parses the name of an enum value, in any case, to which the proto file has added `prefix`.
template <class Enum>
Result<Enum> ParseName(std::string_view prefix, const std::string& word) {
  const auto* value = google::protobuf::GetEnumDescriptor<Enum>()->FindValueByName(
      std::string(prefix) + Upper(word));
  if (value == nullptr)
    return Invalid("{} is not a state, status or signal that YARN has", Quoted(word));
  return static_cast<Enum>(value->number());
}

Result<wire::ApplicationFilter> ReadFilter(const RestRequest& request) {
  wire::ApplicationFilter filter;
  for (const char* name : {"state", "states"}) {
    for (const std::string& word : request.List(name)) {
      ASSIGN_OR_RETURN(const auto state, ParseName<wire::ApplicationState>("", word));
      filter.add_states(state);
    }
  }
  for (const auto& [name, list] :
       {std::pair("user", filter.mutable_users()), std::pair("queue", filter.mutable_queues()),
        std::pair("applicationTypes", filter.mutable_types()),
        std::pair("applicationTags", filter.mutable_tags())}) {
    for (std::string& word : request.List(name)) list->Add(std::move(word));
  }
  if (!request.Get("name").empty()) filter.set_name(request.Get("name"));
  using Filter = wire::ApplicationFilter;
  for (const auto& [name, set] : {std::pair("limit", &Filter::set_limit),
                                  std::pair("startedTimeBegin", &Filter::set_started_from),
                                  std::pair("startedTimeEnd", &Filter::set_started_to),
                                  std::pair("finishedTimeBegin", &Filter::set_finished_from),
                                  std::pair("finishedTimeEnd", &Filter::set_finished_to)}) {
    if (request.Get(name).empty()) continue;
    const auto number = ParseIntegerBetween(request.Get(name),
                                            name == std::string_view("limit") ? 1 : 0, INT64_MAX);
    RETURN_IF_ERROR(Within(name, number.status()));
    (filter.*set)(*number);
  }
  return filter;
}

// A name that does not resolve passes here. The submission or move reports that error itself.
Status CheckMaySubmit(const Context& context, const Caller& caller, const std::string& name) {
  const Result<std::string> queue = ResolveQueue(context, name);
  return queue.ok() ? CheckVerb(context.state(), caller, Verb::kSubmit, *queue) : Ok();
}

Result<RestResponse> ListApplications(Context& context, const RestRequest& request) {
  ASSIGN_OR_RETURN(wire::ApplicationFilter filter, ReadFilter(request));
  std::optional<wire::FinalStatus> wanted;
  if (!request.Get("finalStatus").empty()) {
    ASSIGN_OR_RETURN(wanted, ParseName<wire::FinalStatus>("FINAL_", request.Get("finalStatus")));
  }
  const int64_t limit = filter.limit();
  // The limit is applied after the filters on visibility and final status.
  filter.clear_limit();
  Array list;
  for (const Application* application :
       SelectVisible(context, filter, request.caller, request.user)) {
    if (std::ssize(list) < limit && (!wanted || application->record.final_status() == wanted))
      list.push_back(ApplicationJson(context, *application));
  }
  return RestResponse{ObjectWith("app", std::move(list)), "apps"};
}

Result<RestResponse> CountApplications(Context& context, const RestRequest& request) {
  ASSIGN_OR_RETURN(const wire::ApplicationFilter filter, ReadFilter(request));
  if (filter.types_size() > 1) return Invalid("applicationTypes: name at most one");
  std::map<int, int64_t> counts;
  for (const Application* application :
       SelectVisible(context, filter, request.caller, request.user))
    ++counts[application->record.state()];
  Array items;
  for (int state = wire::ApplicationState_MIN; state <= wire::ApplicationState_MAX; ++state) {
    if (!filter.states().empty() && std::ranges::count(filter.states(), state) == 0) continue;
    items.push_back(boost::json::object{
        {"state", NameOf(static_cast<wire::ApplicationState>(state))},
        {"type", filter.types().empty() ? "*" : ToValidUtf8(Lower(filter.types(0)))},
        {"count", counts[state]}});
  }
  return RestResponse{ObjectWith("statItem", std::move(items)), "appStatInfo"};
}

Result<RestResponse> ListNodes(Context& context, const RestRequest& request) {
  std::set<wire::NodeState> states;
  for (const std::string& word : request.List("states")) {
    ASSIGN_OR_RETURN(const auto state, ParseName<wire::NodeState>("NODE_", word));
    states.insert(state);
  }
  Array list;
  for (const auto& [key, manager] : context.node_managers) {
    if (states.empty() || states.contains(Report(context, manager).state()))
      list.push_back(NodeJson(context, manager));
  }
  return RestResponse{ObjectWith("node", std::move(list)), "nodes"};
}

Result<RestResponse> GetNode(Context& context, const RestRequest& request) {
  ASSIGN_OR_RETURN(const Address id, Address::Parse(request.Get("node")));
  const auto found = context.node_managers.find({id.host, id.port});
  if (found == context.node_managers.end())
    return Error(Code::kNotFound, "there is no node {}", Quoted(id.ToString()));
  return RestResponse{NodeJson(context, found->second), "node"};
}

Result<RestResponse> PostNewApplication(Context& context, const RestRequest& /*query*/) {
  ASSIGN_OR_RETURN(const wire::NewApplication made, NewApplication(context));
  return Unwrapped("NewApplication",
                   boost::json::object{{"application-id", Format(made.id())},
                                       {"maximum-resource-capability", SizeJson(made.largest())}});
}

Result<RestResponse> PostApplication(Context& context, const RestRequest& request) {
  ASSIGN_OR_RETURN(wire::Submission submission, ReadSubmission(request.Body()));
  const std::string location =
      fmt::format("http://{}/ws/v1/cluster/apps/{}", request.host, Format(submission.id()));
  RETURN_IF_ERROR(CheckMaySubmit(context, request.caller, submission.queue()));
  const Status submitted = SubmitApplication(context, std::move(submission), request.user);
  if (!submitted.ok()) return Invalid("{}", MessageOf(submitted));
  return RestResponse{.status = 202, .location = location};
}

Result<RestResponse> SignalContainer(Context& context, const RestRequest& request) {
  ASSIGN_OR_RETURN(const wire::ContainerId id, ParseContainerId(request.Get("container")));
  ASSIGN_OR_RETURN(const auto command,
                   ParseName<wire::Signal::Command>("", request.Get("command")));
  ASSIGN_OR_RETURN(const Container* container, context.Get(id));
  RETURN_IF_ERROR(CheckAllowed(context, request.caller, Verb::kCancel, *container->application));
  RETURN_IF_ERROR(SendSignal(context, *container, command));
  return RestResponse();
}

Result<int32_t> AttemptOf(Context& context, const RestRequest& request,
                          const Application& application) {
  ASSIGN_OR_RETURN(const wire::AttemptId id, ParseAttemptId(request.Get("attempt")));
  ASSIGN_OR_RETURN(const Application* found, GetApplicationOfAttempt(context, id));
  if (found != &application)
    return Invalid("{} is not of {}", Format(id), Format(application.id()));
  return id.number();
}

// Returns the queue permission that lets someone other than the owner use a route, if any does.
std::optional<Verb> VerbOf(std::string_view method, std::string_view path) {
  if (method == "GET") return Verb::kWatch;
  if (path == "/state") return Verb::kCancel;
  return path == "/priority" ? std::optional(Verb::kReprioritize) : std::nullopt;
}

void AddApplicationRoutes(const Dispatcher& dispatcher, Routes& routes) {
  const auto add = [&](const char* method, const std::string& path,
                       const ApplicationHandler& serve) {
    routes.push_back(RestRoute(
        dispatcher, method, "/apps/{app}" + path,
        [serve, verb = VerbOf(method, path)](Context& context, const RestRequest& request) {
          const Result<Application*> application =
              GetAllowedApplication(context, request.caller, verb, request.Get("app"));
          return application.ok() ? serve(context, request, **application) : application.status();
        }));
  };
  // Adds a GET and a PUT for one attribute of an application. The PUT responds as the GET does.
  const auto add_setting = [&](const char* key, const char* name, Json (*get)(const Application&),
                               Status (*set)(Context&, const RestRequest&, Application&,
                                             const std::string&)) {
    add("GET", std::string("/") + key, [=](Context&, const RestRequest&, Application& application) {
      return Unwrapped(name, ObjectWith(key, get(application)));
    });
    add("PUT", std::string("/") + key,
        [=](Context& context, const RestRequest& request,
            Application& application) -> Result<RestResponse> {
          ASSIGN_OR_RETURN(const std::string value, request.Member(key));
          RETURN_IF_ERROR(set(context, request, application, value));
          return Unwrapped(name, ObjectWith(key, get(application)));
        });
  };
  add_setting(
      "state", "appstate",
      [](const Application& application) { return Json(NameOf(application.record.state())); },
      [](Context& context, const RestRequest& request, Application& application,
         const std::string& state) {
        if (state != "KILLED") return Invalid("state: it can only become KILLED");
        KillApplication(context, application, request.user,
                        request.Member("diagnostics").value_or(""));
        return Ok();
      });
  add_setting(
      "queue", "appqueue",
      [](const Application& application) { return Json(YarnNameOf(application.record.queue())); },
      [](Context& context, const RestRequest& request, Application& application,
         const std::string& queue) {
        RETURN_IF_ERROR(CheckMaySubmit(context, request.caller, queue));
        const Status moved = MoveApplication(context, application, queue);
        return moved.ok() ? moved : Invalid("{}", MessageOf(moved));
      });
  add_setting(
      "priority", "applicationpriority",
      [](const Application& application) {
        return Json(application.submission().priority().value());
      },
      [](Context& context, const RestRequest&, Application& application, const std::string& text) {
        ASSIGN_OR_RETURN(const int64_t priority, ParseIntegerBetween(text, INT32_MIN, INT32_MAX));
        return SetPriority(context, application, static_cast<int32_t>(priority));
      });

  add("GET", "", [](Context& context, const RestRequest&, Application& application) {
    return RestResponse{ApplicationJson(context, application), "app"};
  });
  add("GET", "/timeouts", [](Context& context, const RestRequest&, Application& application) {
    return RestResponse{ObjectWith("timeout", Array(1, LifetimeJson(context, application))),
                        "timeouts"};
  });
  add("GET", "/timeouts/LIFETIME",
      [](Context& context, const RestRequest&, Application& application) {
        return RestResponse{LifetimeJson(context, application), "timeout"};
      });
  add("PUT", "/timeout",
      [](Context& context, const RestRequest& request,
         Application& application) -> Result<RestResponse> {
        std::string type;
        std::string time;
        const Field::Keys keys = {{"type", Into(type)}, {"expiryTime", Into(time)}};
        RETURN_IF_ERROR(request.Body().Read(
            {{"timeout", [&](const Field& timeout) { return timeout.Read(keys); }}}));
        if (type != "LIFETIME") return Invalid("timeout.type: it can only be LIFETIME");
        RETURN_IF_ERROR(Within("timeout.expiryTime", SetExpiry(context, application, time)));
        return RestResponse{LifetimeJson(context, application), "timeout"};
      });
  add("GET", "/appattempts", [](Context&, const RestRequest&, Application& application) {
    Array list;
    for (int32_t number = 1; number <= application.record.attempts_size(); ++number)
      list.push_back(AttemptJson(application, number));
    return RestResponse{ObjectWith("appAttempt", std::move(list)), "appAttempts"};
  });
  add("GET", "/appattempts/{attempt}",
      [](Context& context, const RestRequest& request,
         Application& application) -> Result<RestResponse> {
        ASSIGN_OR_RETURN(const int32_t number, AttemptOf(context, request, application));
        return Unwrapped("appAttempt", AttemptJson(application, number));
      });
  add("GET", "/appattempts/{attempt}/containers",
      [](Context& context, const RestRequest& request,
         Application& application) -> Result<RestResponse> {
        ASSIGN_OR_RETURN(const int32_t number, AttemptOf(context, request, application));
        Array list;
        for (const Container* container : ContainersOf(application, number))
          list.push_back(ContainerJson(context, *container));
        return Unwrapped("containers", ObjectWith("container", std::move(list)));
      });
  add("GET", "/appattempts/{attempt}/containers/{container}",
      [](Context& context, const RestRequest& request,
         Application& application) -> Result<RestResponse> {
        RETURN_IF_ERROR(AttemptOf(context, request, application).status());
        ASSIGN_OR_RETURN(const wire::ContainerId id, ParseContainerId(request.Get("container")));
        ASSIGN_OR_RETURN(const Container* container, context.Get(id));
        if (container->application != &application)
          return Invalid("{} is not of {}", Format(id), Format(application.id()));
        return Unwrapped("container", ContainerJson(context, *container));
      });
}

}  // namespace

Routes RestRoutes(const Dispatcher& dispatcher, const Settings& settings, Time start_time) {
  const auto info = [start_time](Context& context, const RestRequest&) {
    return RestResponse{InfoJson(context, start_time), "clusterInfo"};
  };
  Routes routes = {
      RestRoute(dispatcher, "GET", "", info), RestRoute(dispatcher, "GET", "/info", info),
      RestRoute(dispatcher, "GET", "/metrics",
                [](Context& context, const RestRequest&) {
                  return RestResponse{MetricsJson(context), "clusterMetrics"};
                }),
      RestRoute(dispatcher, "GET", "/scheduler",
                [](Context& context, const RestRequest&) {
                  return RestResponse{SchedulerJson(context), "scheduler"};
                }),
      RestRoute(dispatcher, "GET", "/nodes", ListNodes),
      RestRoute(dispatcher, "GET", "/nodes/{node}", GetNode),
      RestRoute(dispatcher, "GET", "/appstatistics", CountApplications),
      RestRoute(dispatcher, "GET", "/apps", ListApplications),
      RestRoute(dispatcher, "POST", "/apps", PostApplication),
      RestRoute(dispatcher, "POST", "/apps/new-application", PostNewApplication),
      RestRoute(dispatcher, "POST", "/containers/{container}/signal/{command}", SignalContainer),
      ProxyRoute(dispatcher, settings),
      // Clients probe this page to tell whether a ResourceManager is active.
      PlainRoute("/cluster", Right::kNone, [] {
        return HttpResponse{200, "This is berth. YARN's REST API is below /ws/v1/cluster.\n"};
      })};
  AddApplicationRoutes(dispatcher, routes);
  return routes;
}

}  // namespace berth::yarn
