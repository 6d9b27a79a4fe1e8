// Matches HTTP requests to routes, and authenticates their callers.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/limits.h"
#include "net/http/http_server.h"
#include "net/rpc/server_call.h"

namespace berth {

struct RoutedRequest {
  HttpRequest http;
  Caller caller;
  // The decoded parameters: first those of the query, then those of the path.
  std::vector<std::pair<std::string, std::string>> parameters;
  CallWorkers& workers;
};

struct Route {
  std::string method;   // GET also serves HEAD, unless `streams`.
  std::string pattern;  // Such as "/v1/queue/{name}". A last segment "..." matches any rest.
  // Runs on the HTTP server's thread, and must not block.
  std::function<HttpExchange::Observer(RoutedRequest, std::shared_ptr<HttpExchange>)> serve;
  // Formats an error as this route's clients expect. By default it is a line of text.
  std::function<HttpResponse(const Status&)> refuse;
  bool streams = false;
  Right needs = Right::kAdminister;
  size_t max_request_bytes = limits::kPublicRequestBytes;  // The limit on the body.
};

using Routes = std::vector<Route>;

// A GET route that `answer` serves at once, on the HTTP server's thread.
Route PlainRoute(std::string pattern, Right needs, std::function<HttpResponse()> answer);

int HttpStatusOf(Code code);

// The router must outlive the HTTP server that uses it.
class Router {
 public:
  // Authenticates a request before its body is read. It must not block, and may return
  // kAuthPending.
  using Admit = std::function<Result<Caller>(const HttpRequest&, Right needs)>;

  Router(Routes routes, Admit admit) : routes_(std::move(routes)), admit_(std::move(admit)) {}

  HttpServer::Decision OnHeaders(const HttpRequest& request);

 private:
  Routes routes_;
  Admit admit_;
  CallWorkers workers_;
};

}  // namespace berth
