#include "api/mesos/front_end.h"

#include <future>

#include "api/mesos/calls.h"
#include "api/mesos/master/master.h"
#include "api/mesos/monitoring.h"
#include "api/mesos/native_api.h"
#include "auth/permissions.h"
#include "base/os/system.h"
#include "base/utf8.h"
#include "server/long_running_calls.h"
#include "server/service.h"
#include "text/proto_json/dialects.h"

namespace berth {
namespace mesos {
namespace {

constexpr uint16_t kDefaultPort = 5050;
// Calls up to this size are decoded on the network thread, which is faster than passing them to a
// worker.
constexpr size_t kSmallBytes = 4 * kKiB;

using Exchange = std::shared_ptr<HttpExchange>;

// Returns the master's address as the client sees it, from the Host header. The listener's own
// address would not do, because it may be a wildcard.
Address AddressOf(const HttpRequest& request) {
  const std::string host = Printable(ToValidUtf8(request.Header("host")));
  return Address::Parse(host).value_or(
      Address::Parse(host + ":80").value_or(Address{"localhost", kDefaultPort}));
}

// Passes HTTP requests to the Master on the core's thread, and sends the responses. Copies are
// cheap, and may be used on any thread.
class Dispatcher {
 public:
  Dispatcher(Server& server, std::shared_ptr<Master*> master)
      : server_(server), master_(std::move(master)) {}

  HttpExchange::Observer ServeScheduler(RoutedRequest request, const Exchange& exchange) const {
    // The observer must be returned before the body is decoded, so a stream is prepared for every
    // request that could be a SUBSCRIBE. One with a Mesos-Stream-Id cannot be.
    std::shared_ptr<Stream> stream;
    if (const auto encoding = request.http.headers.contains("mesos-stream-id")
                                  ? std::nullopt
                                  : AcceptedEncoding(request.http))
      stream = std::make_shared<Stream>(exchange, *encoding);
    const std::shared_ptr<Ticket> ticket = request.caller.ticket;
    if (stream != nullptr) WatchAuthorization(request.caller, stream);
    if (request.http.body.size() <= kSmallBytes) {
      HandleCall(request, exchange, stream);
    } else {
      ThreadPool& workers = request.workers.low_latency;
      workers.Post([dispatcher = *this, request = std::move(request), exchange, stream] {
        dispatcher.HandleCall(request, exchange, stream);
      });
    }
    if (stream == nullptr) return {};
    return {[stream, ticket] { stream->OnWritten(); },
            [dispatcher = *this, stream] {
              stream->OnClosed();
              dispatcher.server_.engine().Tell([dispatcher, stream](Core& core) {
                dispatcher.MasterOf(core).OnStreamClosed(*stream);
              });
            }};
  }

  HttpExchange::Observer ServePage(std::string (*page)(const PageInputs&),
                                   const RoutedRequest& request, const Exchange& exchange) const {
    const auto render = [&server = server_, page, exchange,
                         address = AddressOf(request.http)](const Summary& summary) {
      exchange->Respond(
          {200, page({*server.feed().view(), summary, address, server.start_time(), WallNow()}),
           ContentTypeOf(Encoding::kJson)});
    };
    server_.engine().Run<Summary>(
        [dispatcher = *this](Core& core) { return dispatcher.MasterOf(core).Summarize(); },
        [&workers = request.workers.queries, user = request.caller.user, render,
         exchange](Result<Summary> summary) {
          if (!summary.ok()) return exchange->Respond(ErrorResponse(summary.status()));
          workers.Post({.user = user},
                       [render, summary = *std::move(summary)] { render(summary); });
        });
    return {};
  }

  // Blocks until the core has answered.
  Result<v1::ListFrameworksResponse> ListFrameworksFor(const Caller& caller) const {
    const auto done = std::make_shared<std::promise<Result<Summary>>>();
    server_.engine().Run<Summary>(
        [dispatcher = *this](Core& core) { return dispatcher.MasterOf(core).Summarize(); },
        [done](Result<Summary> summary) { done->set_value(std::move(summary)); });
    ASSIGN_OR_RETURN(const Summary summary, done->get_future().get());
    const auto view = server_.feed().view();
    return ListFrameworks(summary, view->state, ViewerOf(view->state, caller));
  }

 private:
  Master& MasterOf(Core& core) const {
    core.front_ends().CatchUp();
    return **master_;
  }

  // Closes the stream as soon as the caller's token ends, or the caller may no longer submit to the
  // queue of one of the framework's roles.
  void WatchAuthorization(const Caller& caller, const std::weak_ptr<Stream>& stream) const {
    Require(server_, caller, [stream](const State& state, const Caller& now) {
      const auto open = stream.lock();
      return open != nullptr ? CheckVerbs(state, now, Verb::kSubmit, open->queues()) : Ok();
    });
    caller.ticket->OnLapse([stream](const Status& /*cause*/) {
      if (const auto open = stream.lock()) open->AbortUnauthorized();
    });
  }

  void HandleCall(const RoutedRequest& request, const Exchange& exchange,
                  const std::shared_ptr<Stream>& stream) const {
    auto read = ReadCall(request.http);
    if (auto* refusal = std::get_if<HttpResponse>(&read))
      return exchange->Respond(std::move(*refusal));
    Call& call = std::get<Call>(read);
    const Call::Type type = call.type();
    server_.engine().Run<std::monostate>(
        [dispatcher = *this, call = std::move(call), stream, caller = request.caller,
         stream_id = request.http.Header("mesos-stream-id"),
         address = type == Call::SUBSCRIBE ? AddressOf(request.http)
                                           : Address()](Core& core) -> Result<std::monostate> {
          if (call.type() == Call::SUBSCRIBE) {
            dispatcher.MasterOf(core).Subscribe(call.subscribe(), caller, stream, address);
          } else {
            RETURN_IF_ERROR(dispatcher.MasterOf(core).Handle(call, caller, stream_id));
          }
          return std::monostate();
        },
        [exchange, type](const Result<std::monostate>& done) {
          if (!done.ok()) return exchange->Respond(ErrorResponse(done.status()));
          // The response to a SUBSCRIBE is its stream.
          if (type != Call::SUBSCRIBE)
            exchange->Respond({type == Call::UPDATE_FRAMEWORK ? 200 : 202});
        },
        request.http.body.size());
  }

  Server& server_;
  std::shared_ptr<Master*> master_;
};

Routes RoutesOf(const Dispatcher& dispatcher) {
  const auto redirect = [](const RoutedRequest& request, const Exchange& exchange) {
    exchange->Respond(
        {.status = 307, .headers = {{"Location", "//" + AddressOf(request.http).ToString()}}});
    return HttpExchange::Observer();
  };
  const auto version = [] {
    return HttpResponse{200,
                        fmt::format(R"({{"version":"{}","berth_version":{}}})", kMesosVersion,
                                    JsonString(Version())),
                        ContentTypeOf(Encoding::kJson)};
  };
  const Routes plain = {
      {.method = "POST",
       .pattern = "/api/v1/scheduler",
       .serve = std::bind_front(&Dispatcher::ServeScheduler, dispatcher),
       .needs = Right::kUse,
       .max_request_bytes = limits::kForeignRequestBytes},
      {.method = "GET",
       .pattern = "/state",
       .serve = std::bind_front(&Dispatcher::ServePage, dispatcher, StatePage),
       .needs = Right::kWatchAllEvents},
      {.method = "GET",
       .pattern = "/metrics/snapshot",
       .serve = std::bind_front(&Dispatcher::ServePage, dispatcher, SnapshotPage),
       .needs = Right::kUse},
      {.method = "GET", .pattern = "/redirect", .serve = redirect, .needs = Right::kNone},
      PlainRoute("/version", Right::kNone, version),
      PlainRoute("/health", Right::kNone, [] { return HttpResponse(); })};
  // Mesos serves each of its endpoints both at the root and below /master.
  Routes routes;
  for (const char* prefix : {"", "/master"}) {
    for (const Route& route : plain) {
      routes.emplace_back(route).pattern.insert(0, prefix);
      routes.back().refuse = ErrorResponse;
    }
  }
  return routes;
}

}  // namespace
}  // namespace mesos

CorePlugin::Maker MesosApi::plugin() const {
  return [settings = settings_, current = master_](Core& core) {
    auto master = std::make_unique<mesos::Master>(core, settings);
    *current = master.get();
    return master;
  };
}

void MesosApi::AddTo(Server& server, Services& services) const {
  if (!settings_.listens) return;
  const mesos::Dispatcher dispatcher(server, master_);
  services.ports.push_back(
      {kMesosListener, settings_.address, mesos::kDefaultPort, mesos::RoutesOf(dispatcher)});
  Service(server, services, kNativeService)
      .Unary<v1::ListFrameworksRequest, v1::ListFrameworksResponse>(
          "ListFrameworks",
          [dispatcher](Server& /*server*/, const Caller& caller, const auto& /*request*/,
                       const auto& reply) { reply(dispatcher.ListFrameworksFor(caller)); })
      .needs = Right::kUse;
}

}  // namespace berth
