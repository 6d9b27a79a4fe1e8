// An HTTP/1.1 server with optional TLS and streamed responses. net/http/router.h adds routes and
// authentication.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>

#include "base/status.h"
#include "base/time.h"
#include "net/address.h"
#include "net/listener_settings.h"

namespace berth {

struct HttpRequest {
  // A header's value, or empty if it is missing. `name` must be in lower case.
  std::string Header(const std::string& name) const {
    const auto found = headers.find(name);
    return found != headers.end() ? found->second : "";
  }

  std::string method;
  std::string path;                            // Not decoded, and without the query.
  std::string query;                           // Not decoded.
  std::map<std::string, std::string> headers;  // There is always a "host".
  std::string body;
  bool is_secure = false;
  SteadyTime arrival;  // When the headers had been read.
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  std::map<std::string, std::string> headers;  // Values must be printable ASCII.
};

// Sends the response to one request. Call either Respond, or Begin and then Continue for each
// further piece. Wait for `on_written` before each Continue.
//
// Thread-safe. No method blocks or calls back, and all are ignored once the exchange is over.
class HttpExchange {
 public:
  // Both are called on the server's thread, and must not block.
  struct Observer {
    std::function<void()> on_written;
    // Called once: after the last write, or when the client has gone.
    std::function<void()> on_over;
  };

  virtual ~HttpExchange() = default;

  virtual void Respond(HttpResponse response) = 0;
  // Starts a streamed response, whose first piece is the body of `start`.
  virtual void Begin(HttpResponse start) = 0;
  virtual void Continue(std::string piece, bool is_last) = 0;
  // Closes the connection, even while a write waits.
  virtual void Abort() = 0;
};

// Serves HTTP/1.1 on one thread until it is destroyed, which ends the exchanges that are left.
class HttpServer {
 public:
  // Handles a request whose body has been read.
  using Serve = std::function<HttpExchange::Observer(HttpRequest, std::shared_ptr<HttpExchange>)>;
  // Read the body, and then call `serve`.
  struct Accepted {
    Serve serve;
    size_t max_request_bytes = 0;  // A larger body is refused.
    bool is_authenticated = false;
  };
  // Call the header handler again after `pause`.
  struct RetryLater {
    Duration pause;
  };
  using Decision = std::variant<HttpResponse, Accepted, RetryLater>;
  // Called when a request's headers have arrived, before its body is read. It answers at once,
  // accepts the request, or asks to be called again.
  using HeaderHandler = std::function<Decision(const HttpRequest&)>;

  // kAlreadyExists if the port is busy. `on_headers` and every Serve run on the server's thread,
  // and must not block.
  static Result<std::unique_ptr<HttpServer>> Start(const ListenerSettings& listening,
                                                   HeaderHandler on_headers);
  virtual ~HttpServer() = default;

  virtual const Address& address() const = 0;
};

}  // namespace berth
