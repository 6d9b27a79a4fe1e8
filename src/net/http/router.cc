#include "net/http/router.h"

#include <optional>

#include "base/strings.h"

namespace berth {
namespace {

using Parameters = decltype(RoutedRequest::parameters);

// Decodes percent-escapes. A "%" that starts no valid escape stands for itself.
std::string Unescape(std::string_view text, bool plus_is_space) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = text[at] == '%' && at + 2 < text.size()
                          ? ParseInteger<uint8_t>(text.substr(at + 1, 2), 16)
                          : std::nullopt;
    plain += byte ? static_cast<char>(*byte) : plus_is_space && text[at] == '+' ? ' ' : text[at];
    if (byte) at += 2;
  }
  return plain;
}

std::optional<Parameters> Match(std::string_view pattern,
                                const std::vector<std::string_view>& path) {
  std::vector<std::string_view> parts = Split(pattern, '/');
  if (parts.back() == "..." && path.size() >= parts.size()) {
    parts.pop_back();
    parts.insert(parts.end(), path.begin() + std::ssize(parts), path.end());
  }
  if (parts.size() != path.size()) return std::nullopt;
  Parameters parameters;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].starts_with('{') && !path[i].empty()) {
      parameters.emplace_back(parts[i].substr(1, parts[i].size() - 2), Unescape(path[i], false));
    } else if (parts[i] != path[i]) {
      return std::nullopt;
    }
  }
  return parameters;
}

Parameters ParseQuery(std::string_view query) {
  Parameters parameters;
  for (const std::string_view pair : Split(query, '&')) {
    const auto [name, value] = SplitOnce(pair, '=');
    if (!name.empty())
      parameters.emplace_back(Unescape(name, true), Unescape(value.value_or(""), true));
  }
  return parameters;
}

HttpResponse Refusal(const Route* route, const Status& cause) {
  HttpResponse response =
      route != nullptr && route->refuse
          ? route->refuse(cause)
          : HttpResponse{HttpStatusOf(cause.code()), fmt::format("{}\n", MessageOf(cause))};
  if (response.status == 401) response.headers.try_emplace("WWW-Authenticate", "Bearer");
  return response;
}

}  // namespace

Route PlainRoute(std::string pattern, Right needs, std::function<HttpResponse()> answer) {
  return {.method = "GET",
          .pattern = std::move(pattern),
          .serve =
              [answer = std::move(answer)](const RoutedRequest& /*request*/,
                                           const std::shared_ptr<HttpExchange>& exchange) {
                exchange->Respond(answer());
                return HttpExchange::Observer();
              },
          .needs = needs};
}

int HttpStatusOf(Code code) {
  switch (code) {
    case Code::kOk: return 200;
    case Code::kInvalidArgument:
    case Code::kFailedPrecondition:
    case Code::kOutOfRange: return 400;
    case Code::kUnauthenticated: return 401;
    case Code::kPermissionDenied: return 403;
    case Code::kNotFound: return 404;
    case Code::kCancelled: return 408;
    case Code::kAlreadyExists:
    case Code::kAborted: return 409;
    case Code::kResourceExhausted: return 429;
    case Code::kUnimplemented: return 501;
    case Code::kUnavailable: return 503;
    case Code::kDeadlineExceeded: return 504;
    default: return 500;
  }
}

HttpServer::Decision Router::OnHeaders(const HttpRequest& request) {
  const std::vector<std::string_view> path = Split(request.path, '/');
  std::vector<std::string_view> allowed;
  for (const Route& route : routes_) {
    const std::optional<Parameters> in_path = Match(route.pattern, path);
    if (!in_path) continue;
    allowed.emplace_back(route.method);
    const bool as_get = request.method == "HEAD" && route.method == "GET" && !route.streams;
    if (request.method != route.method && !as_get) continue;
    const Result<Caller> caller = admit_(request, route.needs);
    if (caller.status().code() == kAuthPending) return HttpServer::RetryLater{kAuthRetryDelay};
    if (!caller.ok()) return Refusal(&route, caller.status());
    Parameters parameters = ParseQuery(request.query);
    parameters.insert(parameters.end(), in_path->begin(), in_path->end());
    const auto serve = [this, &route, caller = *caller, parameters](
                           HttpRequest whole, std::shared_ptr<HttpExchange> exchange) {
      return route.serve({std::move(whole), caller, parameters, workers_}, std::move(exchange));
    };
    return HttpServer::Accepted{serve, route.max_request_bytes, route.needs != Right::kNone};
  }
  if (const auto admitted = admit_(request, Right::kNone); !admitted.ok())
    return Refusal(nullptr, admitted.status());
  if (allowed.empty()) return HttpResponse{404, "not found\n"};
  return HttpResponse{.status = 405,
                      .body = fmt::format("use {}\n", fmt::join(allowed, " or ")),
                      .headers = {{"Allow", fmt::format("{}", fmt::join(allowed, ", "))}}};
}

}  // namespace berth
