#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "net/address.h"

namespace berth {

struct HttpRequest {
  std::string method;
  std::string path;                            // Without the query.
  std::map<std::string, std::string> headers;  // Names in lower case.
};

struct HttpResponse {
  int status = 200;
  std::string text;
};

// Serves HTTP/1.1 on one thread until it is destroyed.
class HttpServer {
 public:
  // Must not block.
  using Route = std::function<HttpResponse(const HttpRequest&)>;

  // Port 0 picks a free one. kAlreadyExists if the port is busy.
  static Result<std::unique_ptr<HttpServer>> Start(const Address& address, Route route);
  virtual ~HttpServer() = default;

  virtual const Address& address() const = 0;
};

}  // namespace berth
