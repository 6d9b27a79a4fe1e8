// Many HTTP requests at once, on one thread.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/time.h"

namespace berth {

// Certificates and keys are in PEM.
struct HttpRoute {
  std::string origin;     // "https://host:port", with a path if all others are below that.
  std::string authority;  // Default: those of the system.
  bool trusts_any = false;
  std::string server_name;  // What the certificate must be for. Default: the host.
  std::string certificate;
  std::string key;
  std::string proxy;  // Default: as the environment says.
};

// Only Wake is thread-safe. Callbacks come from within Poll, and may send and cancel.
class HttpClient {
 public:
  using Id = uint64_t;

  struct Request {
    std::shared_ptr<const HttpRoute> route;
    std::string method;
    std::string target;  // The path and the query.
    std::vector<std::string> headers;
    std::string body;
    Duration longest_silence{};
    // If set, it gets the body of a success piece by piece, and the response has none.
    std::function<void(std::string_view)> on_data;
  };
  struct Response {
    int status = 0;
    std::string body;
  };
  using OnDone = std::function<void(Result<Response>)>;

  // Loads libcurl.
  static Result<std::unique_ptr<HttpClient>> Make();

  virtual ~HttpClient() = default;

  virtual Id Send(Request request, OnDone on_done) = 0;
  // No callback follows. It may have finished already.
  virtual void Cancel(Id id) = 0;

  // Waits at most so long for something to happen, and deals with it.
  virtual void Poll(Duration longest) = 0;
  // Ends that wait, or the next.
  virtual void Wake() = 0;
};

// For a part of a path, or a value in a query.
std::string EscapeForUrl(std::string_view text);

}  // namespace berth
