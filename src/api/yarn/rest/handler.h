// What the handlers of the REST API have in common: the request that they get, the response that
// they return, and the route that carries both to and from the core's thread.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "api/yarn/dispatcher.h"
#include "api/yarn/rest/documents.h"
#include "net/http/router.h"
#include "text/document.h"
#include "text/field.h"

namespace berth::yarn {

// The parts of an HTTP request that a handler needs, copied so that they can go to the core's
// thread.
struct RestRequest {
  // Returns the last parameter of that name, or "". Path parameters come last, so they win over the
  // query string.
  std::string Get(std::string_view name) const;
  // Returns the values of all parameters of that name, each split at its commas.
  std::vector<std::string> List(std::string_view name) const;
  Field Body() const { return Field::DocumentsOf(*body).front(); }
  // Returns the text of a top-level member of the body.
  Result<std::string> Member(std::string_view key) const;

  std::vector<std::pair<std::string, std::string>> parameters;
  // The name that the caller acts under: `user.name`, or else the caller's own.
  std::string user;
  Caller caller;
  std::string host;
  std::shared_ptr<const DocumentFile> body;
};

// What a handler returns. It is rendered as JSON or XML off the core's thread. A null `document`
// gives an empty body.
struct RestResponse {
  Json document;
  // The name of the root element in XML. With `is_wrapped`, JSON is {name: document}; without, it
  // is the document alone.
  const char* name = "";
  bool is_wrapped = true;
  int status = 200;
  std::string location;
};

inline RestResponse Unwrapped(const char* name, Json document) {
  return {std::move(document), name, /*is_wrapped=*/false};
}

using RestHandler = std::function<Result<RestResponse>(Context&, const RestRequest&)>;

// Returns a route for `path` below /ws/v1/cluster. The request is parsed on a worker, `serve` runs
// on the core's thread, and its result is rendered on a worker after the commit.
Route RestRoute(const Dispatcher& dispatcher, const char* method, const std::string& path,
                const RestHandler& serve);

// Renders an error as Hadoop's RemoteException document.
HttpResponse JsonErrorResponse(const Status& cause);

}  // namespace berth::yarn
