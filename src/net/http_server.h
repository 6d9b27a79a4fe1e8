#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>

#include "base/status.h"
#include "base/time.h"
#include "net/address.h"
#include "net/listening.h"

namespace berth {

struct HttpRequest {
  // Empty if it is missing. `name` is in lower case.
  std::string Header(const std::string& name) const {
    const auto found = headers.find(name);
    return found != headers.end() ? found->second : "";
  }

  std::string method;
  std::string path;                            // As it was sent, without the query.
  std::string query;                           // As it was sent.
  std::map<std::string, std::string> headers;  // There is always a "host".
  std::string body;
  bool is_secure = false;
  SteadyTime arrival;  // Of its head.
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  std::map<std::string, std::string> headers;  // Values must be printable ASCII.
};

// The answer to one request: Respond, or else Begin and any number of Continue. Each call waits
// for the `on_written` of the one before. Thread-safe, and never blocks or calls back. Once the
// exchange is over, all of this is ignored.
class HttpExchange {
 public:
  // Both are called on the server's thread, and must not block.
  struct Observer {
    std::function<void()> on_written;
    std::function<void()> on_over;  // Once: after the last write, or when the client has gone.
  };

  virtual ~HttpExchange() = default;

  virtual void Respond(HttpResponse response) = 0;
  // The body is the first piece of a stream.
  virtual void Begin(HttpResponse start) = 0;
  virtual void Continue(std::string piece, bool is_last) = 0;
  // Closes the connection, even while a write waits.
  virtual void Abort() = 0;
};

// Serves HTTP/1.1 on one thread until it is destroyed, which ends the exchanges that are left.
class HttpServer {
 public:
  // Gets the whole request.
  using Serve = std::function<HttpExchange::Observer(HttpRequest, std::shared_ptr<HttpExchange>)>;
  struct Intake {
    Serve serve;
    size_t most_bytes = 0;  // A larger body is refused.
    bool is_authenticated = false;
  };
  struct AskAgain {
    Duration pause;
  };
  using Verdict = std::variant<HttpResponse, Intake, AskAgain>;
  // Gets a request before its body is read, and either answers it or says what does.
  using Screen = std::function<Verdict(const HttpRequest&)>;

  // kAlreadyExists if the port is busy. Neither function may block.
  static Result<std::unique_ptr<HttpServer>> Start(const Listening& listening, Screen screen);
  virtual ~HttpServer() = default;

  virtual const Address& address() const = 0;
};

}  // namespace berth
