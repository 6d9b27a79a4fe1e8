#include "api/yarn/rest/handler.h"

#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "base/workers.h"
#include "server/permissions.h"

namespace berth::yarn {
namespace {

HttpResponse Render(const Page& page, bool as_xml) {
  HttpResponse response{.status = page.status,
                        .content_type = as_xml ? "application/xml" : "application/json"};
  if (!page.location.empty()) response.headers["Location"] = page.location;
  if (page.document.is_null()) return response;
  response.body =
      as_xml ? R"(<?xml version="1.0" encoding="UTF-8"?>)" + ToXml(page.name, page.document)
             : serialize(page.is_wrapped ? Named(page.name, page.document) : page.document);
  return response;
}

HttpResponse Refuse(const Status& cause, bool as_xml) {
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

Result<Query> ReadQuery(const RoutedRequest& request) {
  Query query{.parameters = request.parameters,
              .caller = request.caller,
              .host = Printable(ToValidUtf8(request.http.Header("host")))};
  query.user = query.Get("user.name").empty() ? request.caller.user : query.Get("user.name");
  RETURN_IF_ERROR(hadoop::ValidateUser(query.user));
  if (!ActsAs(query.caller, query.user))
    return Error(Code::kPermissionDenied, "user.name: only an administrator can name another user");
  if (request.http.Header("content-type").find("xml") != std::string::npos)
    return Invalid("berth reads a body only in JSON");
  ASSIGN_OR_RETURN(query.body,
                   ParseJson("body", Trim(request.http.body).empty() ? "{}" : request.http.body));
  return query;
}

}  // namespace

  std::string Query::Get(std::string_view name) const {
    const auto found = std::ranges::find(parameters.rbegin(), parameters.rend(), name,
                                         [](auto& one) { return one.first; });
    return found != parameters.rend() ? found->second : "";
  }

  std::vector<std::string> Query::List(std::string_view name) const {
    std::vector<std::string> words;
    for (const auto& [key, value] : parameters) {
      if (key != name) continue;
      for (const std::string_view word : Split(value, ',')) {
        if (!Trim(word).empty()) words.emplace_back(Trim(word));
      }
    }
    return words;
  }

  Result<std::string> Query::Member(std::string_view key) const {
    ASSIGN_OR_RETURN(const std::vector<Field> members, Body().Members());
    const auto found = std::ranges::find(members, key, &Field::key);
    return found != members.end() ? found->Text() : Body().Fail(fmt::format("it needs '{}'", key));
  }


HttpResponse RefuseInJson(const Status& cause) { return Refuse(cause, /*as_xml=*/false); }

Route MakeRoute(const Door& door, const char* method, const std::string& path,
                const ServeQuery& serve) {
  const auto enter = [door, serve](const RoutedRequest& request, const std::shared_ptr<HttpExchange>& exchange) {
    const std::string accept = request.http.Header("accept");
    // Only the first type counts, because a browser also accepts XML, but names HTML first.
    const bool as_xml = accept.starts_with("application/xml") || accept.starts_with("text/xml");
    Result<Query> query = ReadQuery(request);
    if (!query.ok()) return exchange->Respond(Refuse(query.status(), as_xml));
    door.Run<Page>(
        [serve, query = *std::move(query)](Context& context) { return serve(context, query); },
        [&workers = request.workers.queries, exchange, as_xml](Result<Page> page) {
          workers.Post([exchange, as_xml, page = std::move(page)] {
            exchange->Respond(page.ok() ? Render(*page, as_xml) : Refuse(page.status(), as_xml));
          });
        },
        request.http.body.size());
  };
  return {.method = method,
          .pattern = "/ws/v1/cluster" + path,
          .serve =
              [enter](RoutedRequest request, const std::shared_ptr<HttpExchange>& exchange) {
                Workers& workers = request.workers.prompt;
                workers.Post(
                    [enter, request = std::move(request), exchange] { enter(request, exchange); });
                return HttpExchange::Observer();
              },
          .refuse = RefuseInJson,
          .needs = Right::kUse,
          .most_bytes = limits::kForeignRequestBytes};
}

// Parses the name of an enum value, in any case, to which the proto file has added `prefix`.
}  // namespace berth::yarn
