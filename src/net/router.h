// Finds what serves an HTTP request, and who is asking.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/limits.h"
#include "net/driven_call.h"
#include "net/http_server.h"

namespace berth {

struct RoutedRequest {
  HttpRequest http;
  Caller caller;
  // Those of the query, then those of the path. Decoded.
  std::vector<std::pair<std::string, std::string>> parameters;
  CallWorkers& workers;
};

struct Route {
  std::string method;   // GET also serves HEAD, unless `streams`.
  std::string pattern;  // "/v1/queue/{name}". A last part "..." matches all that follows.
  // Must not block.
  std::function<HttpExchange::Observer(RoutedRequest, std::shared_ptr<HttpExchange>)> serve;
  // How its clients expect a refusal. Default: as a line of text.
  std::function<HttpResponse(const Status&)> refuse;
  bool streams = false;
  Right needs = Right::kAdminister;
  size_t most_bytes = limits::kPublicRequestBytes;  // Of the body.
};

using Routes = std::vector<Route>;

// For a GET that `answer` serves at once.
Route PlainRoute(std::string pattern, Right needs, std::function<HttpResponse()> answer);

int HttpStatusOf(Code code);

// Destroy the HTTP server that uses it first.
class Router {
 public:
  // `admit` is asked before any body is read. See kUndecided.
  using Admit = std::function<Result<Caller>(const HttpRequest&, Right needs)>;

  Router(Routes routes, Admit admit) : routes_(std::move(routes)), admit_(std::move(admit)) {}

  HttpServer::Verdict Screen(const HttpRequest& request);

 private:
  Routes routes_;
  Admit admit_;
  CallWorkers workers_;
};

}  // namespace berth
