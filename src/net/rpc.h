// Remote methods as their implementers see them, with no transport in sight.
#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/limits.h"
#include "base/status.h"
#include "base/time.h"
#include "net/caller.h"

namespace berth {

using Message = google::protobuf::Message;

// One call in progress. Thread-safe and never blocks. Once the call is over, all of this is
// ignored.
class Call {
 public:
  virtual ~Call() = default;
  // Queues without a bound: wait for Handler::OnReady before sending much.
  virtual void Send(const Message& message) = 0;
  // Ends the call after what was sent, and after `last` if that is not null.
  virtual void Finish(const Status& status, const Message* last) = 0;
  // Asks for Handler::OnReady.
  virtual void Wake(Duration delay) = 0;
};

// Serves one call, from one thread at a time. It is destroyed when the call is over, for any cause.
class Handler {
 public:
  virtual ~Handler() = default;
  // The message is of the method's request type, and may be moved from.
  virtual void OnRequest(Message& request) = 0;
  // All that was sent has left, after a Send or a Wake.
  virtual void OnReady() {}
};

struct Method {
  const Message* request_type = nullptr;
  // The caller streams requests. Such a handler runs on the network's thread and must not block;
  // any other runs on a worker.
  bool duplex = false;
  // It never reads much, so it gets workers that long queries cannot occupy.
  bool prompt = false;
  // The next request is read only when the answers so far have left.
  bool lockstep = false;
  // It may answer with any number of messages.
  bool streams = false;
  Right needs = Right::kAdminister;
  // A request can take a hundred times its size once it is decoded.
  size_t most_bytes = limits::kRequestBytes;
  std::function<std::unique_ptr<Handler>(const Caller&, std::shared_ptr<Call>)> open;
};

// By path: "/PACKAGE.SERVICE/METHOD".
using Methods = std::map<std::string, Method>;

// Call it once, from any thread.
template <class T>
using Reply = std::function<void(Result<T>)>;

// `serve` gets the one request, and finishes the call.
Method OneRequestMethod(
    const Message& request_type,
    std::function<void(const Caller&, Message&, const std::shared_ptr<Call>&)> serve);

// `serve(const Caller&, Request, Reply<Response>)`.
template <class Request, class Response, class Serve>
Method UnaryMethod(Serve serve) {
  return OneRequestMethod(Request::default_instance(), [serve = std::move(serve)](
                                                           const Caller& caller, Message& request,
                                                           const std::shared_ptr<Call>& call) {
    serve(caller, std::move(static_cast<Request&>(request)),
          Reply<Response>([call](const Result<Response>& response) {
            call->Finish(response.status(), response.ok() ? &*response : nullptr);
          }));
  });
}

// Asks for the next Source::Next after a delay. Thread-safe, and harmless once the call is over.
using Waker = std::function<void(Duration delay)>;

enum class Pulled {
  kMessage,
  kLastMessage,
  kNothingYet,  // The source will use its Waker.
  kEnd,
};

// A stream of responses that is pulled only as fast as the caller reads, so that a slow caller
// costs no memory.
template <class Response>
class Source {
 public:
  virtual ~Source() = default;
  // Does a bounded piece of work. `response` is empty on entry.
  virtual Result<Pulled> Next(Response& response) = 0;
};

template <class Response>
using OpenedSource = Result<std::unique_ptr<Source<Response>>>;

template <class Request, class Response>
Method StreamMethod(
    const std::function<OpenedSource<Response>(const Caller&, Request, Waker)>& open) {
  struct Stream final : Handler {
    void OnRequest(Message& request) override {
      source = open(caller, std::move(static_cast<Request&>(request)),
                    [call = call](Duration delay) { call->Wake(delay); });
      if (!source.ok()) return call->Finish(source.status(), nullptr);
      OnReady();
    }
    void OnReady() override {
      if (!source.ok()) return;
      Response response;
      const Result<Pulled> pulled = (*source)->Next(response);
      if (!pulled.ok() || *pulled == Pulled::kEnd) return call->Finish(pulled.status(), nullptr);
      if (*pulled == Pulled::kNothingYet) return;
      // After the source has read, so that nothing which came after a lapse can leave.
      if (const Status lapse = caller.ticket != nullptr ? caller.ticket->Check() : Ok();
          !lapse.ok())
        return call->Finish(lapse, nullptr);
      if (*pulled == Pulled::kLastMessage) return call->Finish(Ok(), &response);
      call->Send(response);
    }
    std::function<OpenedSource<Response>(const Caller&, Request, Waker)> open;
    Caller caller;
    std::shared_ptr<Call> call;
    OpenedSource<Response> source;
  };
  return {.request_type = &Request::default_instance(),
          .streams = true,
          .open = [open](const Caller& caller, const std::shared_ptr<Call>& call) {
            auto handler = std::make_unique<Stream>();
            handler->open = open;
            handler->caller = caller;
            handler->call = call;
            return handler;
          }};
}

}  // namespace berth
