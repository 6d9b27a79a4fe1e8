// The gRPC transport for the methods of net/rpc/method.h.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "net/address.h"
#include "net/listener_settings.h"
#include "net/rpc/method.h"

namespace berth {

// Serves methods over gRPC until it is destroyed. Destruction cancels the calls that are left and
// destroys their handlers.
class GrpcServer {
 public:
  struct Settings {
    ListenerSettings listening;
    Methods methods;
    // Authenticates a call from its "authorization" header, before any of the request is read. It
    // must not block, and may return kAuthPending.
    std::function<Result<Caller>(std::string_view, Right needs, SteadyTime arrival)> admit;
    // A peer that has gone silent is noticed within about twice this time.
    Duration keepalive = std::chrono::seconds(20);
  };

  static Result<std::unique_ptr<GrpcServer>> Start(Settings settings);
  virtual ~GrpcServer() = default;

  virtual const Address& address() const = 0;
};

}  // namespace berth
