#pragma once

#include <functional>
#include <memory>

#include "base/status.h"
#include "berth/agent/agent.pb.h"
#include "client/endpoint.h"

namespace berth {

// One connection of an agent to its server. Thread-safe.
class Link {
 public:
  using Receive = std::function<void(agent::ServerMessage)>;

  virtual ~Link() = default;

  // Connects and passes on what arrives, until the connection ends. Returns why it did. Orders come
  // one at a time and in order. `receive` must not block, and is not called after the return.
  virtual Status Run(agent::Hello hello, const Receive& receive) = 0;
  // Makes Run return, even if it has not begun.
  virtual void Close() = 0;

  // Never blocks. Only after a Welcome.
  virtual void Send(agent::AgentMessage message) = 0;
  // May block. If it fails, the server asks again.
  virtual void Deliver(const agent::OutputChunk& chunk) = 0;
};

using Dial = std::function<std::shared_ptr<Link>()>;

// Links over gRPC, to each of the servers in turn.
Dial DialOverGrpc(const Endpoint& servers);
// To the one that `find` gives each time. It must not block.
Dial DialOverGrpc(std::function<Result<Endpoint>()> find);

}  // namespace berth
