#include "api/yarn/rest/handler.h"

#include <boost/json/serialize.hpp>

#include "auth/permissions.h"
#include "base/os/thread_pool.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "hadoop/ipc_server.h"

namespace berth::yarn {
namespace {

HttpResponse Render(const RestResponse& result, bool as_xml) {
  HttpResponse response{.status = result.status,
                        .content_type = as_xml ? "application/xml" : "application/json"};
  if (!result.location.empty()) response.headers["Location"] = result.location;
  if (result.document.is_null()) return response;
  response.body =
      as_xml ? R"(<?xml version="1.0" encoding="UTF-8"?>)" + ToXml(result.name, result.document)
             : serialize(result.is_wrapped ? ObjectWith(result.name, result.document)
                                           : result.document);
  return response;
}

HttpResponse ErrorResponse(const Status& cause, bool as_xml) {
  const int status = cause.code() == Code::kResourceExhausted ? 503 : HttpStatusOf(cause.code());
  const std::string name = status == 404                    ? "NotFoundException"
                           : status == 401 || status == 403 ? "ForbiddenException"
                           : status < 500                   ? "BadRequestException"
                                                            : "WebAppException";
  HttpResponse response = Render(
      {.document = boost::json::object{{"exception", name},
                                       {"message", ToValidUtf8(MessageOf(cause))},
                                       {"javaClassName", "org.apache.hadoop.yarn.webapp." + name}},
       .name = "RemoteException",
       .status = status},
      as_xml);
  if (status == 401) response.headers["WWW-Authenticate"] = R"(Basic realm="berth")";
  return response;
}

Result<RestRequest> ReadRestRequest(const RoutedRequest& routed) {
  RestRequest request{.parameters = routed.parameters,
                      .caller = routed.caller,
                      .host = Printable(ToValidUtf8(routed.http.Header("host")))};
  request.user = request.Get("user.name").empty() ? routed.caller.user : request.Get("user.name");
  RETURN_IF_ERROR(hadoop::ValidateUser(request.user));
  if (!ActsAs(request.caller, request.user))
    return Error(Code::kPermissionDenied, "user.name: only an administrator can name another user");
  if (routed.http.Header("content-type").find("xml") != std::string::npos)
    return Invalid("berth reads a body only in JSON");
  ASSIGN_OR_RETURN(request.body,
                   ParseJson("body", Trim(routed.http.body).empty() ? "{}" : routed.http.body));
  return request;
}

}  // namespace

std::string RestRequest::Get(std::string_view name) const {
  const auto found = std::ranges::find(parameters.rbegin(), parameters.rend(), name,
                                       [](auto& one) { return one.first; });
  return found != parameters.rend() ? found->second : "";
}

std::vector<std::string> RestRequest::List(std::string_view name) const {
  std::vector<std::string> words;
  for (const auto& [key, value] : parameters) {
    if (key != name) continue;
    for (const std::string_view word : Split(value, ',')) {
      if (!Trim(word).empty()) words.emplace_back(Trim(word));
    }
  }
  return words;
}

Result<std::string> RestRequest::Member(std::string_view key) const {
  ASSIGN_OR_RETURN(const std::vector<Field> members, Body().Members());
  const auto found = std::ranges::find(members, key, &Field::key);
  return found != members.end() ? found->Text() : Body().Fail(fmt::format("it needs '{}'", key));
}

HttpResponse JsonErrorResponse(const Status& cause) {
  return ErrorResponse(cause, /*as_xml=*/false);
}

Route RestRoute(const Dispatcher& dispatcher, const char* method, const std::string& path,
                const RestHandler& serve) {
  const auto enter = [dispatcher, serve](const RoutedRequest& routed,
                                         const std::shared_ptr<HttpExchange>& exchange) {
    const std::string accept = routed.http.Header("accept");
    // Only the first type counts, because a browser also accepts XML, but names HTML first.
    const bool as_xml = accept.starts_with("application/xml") || accept.starts_with("text/xml");
    Result<RestRequest> request = ReadRestRequest(routed);
    if (!request.ok()) return exchange->Respond(ErrorResponse(request.status(), as_xml));
    dispatcher.Run<RestResponse>(
        [serve, request = *std::move(request)](Context& context) {
          return serve(context, request);
        },
        [&workers = routed.workers.queries, user = routed.caller.user, exchange,
         as_xml](Result<RestResponse> result) {
          workers.Post({.user = user}, [exchange, as_xml, result = std::move(result)] {
            exchange->Respond(result.ok() ? Render(*result, as_xml)
                                          : ErrorResponse(result.status(), as_xml));
          });
        },
        routed.http.body.size());
  };
  return {.method = method,
          .pattern = "/ws/v1/cluster" + path,
          .serve =
              [enter](RoutedRequest routed, const std::shared_ptr<HttpExchange>& exchange) {
                ThreadPool& workers = routed.workers.low_latency;
                workers.Post(
                    [enter, routed = std::move(routed), exchange] { enter(routed, exchange); });
                return HttpExchange::Observer();
              },
          .refuse = JsonErrorResponse,
          .needs = Right::kUse,
          .max_request_bytes = limits::kForeignRequestBytes};
}

}  // namespace berth::yarn
