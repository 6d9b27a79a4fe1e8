#pragma once

#include <memory>

#include "agent/link.h"
#include "net/rpc.h"
#include "server/connections.h"
#include "server/engine.h"

namespace berth {

// All that one connection of an agent says, on its way to the core. The connection counts as lost
// when this is destroyed. Not thread-safe, and never blocks.
class AgentSession {
 public:
  // `executor`, unless it is empty, is the only one whose nodes it may have.
  AgentSession(Engine& engine, Connections& connections, std::shared_ptr<AgentPeer> peer,
               std::string executor = "")
      : engine_(engine),
        connections_(connections),
        peer_(std::move(peer)),
        executor_(std::move(executor)) {}
  AgentSession(const AgentSession&) = delete;
  AgentSession& operator=(const AgentSession&) = delete;
  ~AgentSession();

  void Receive(agent::AgentMessage message);

 private:
  Status Check(const agent::AgentMessage& message) const;
  Status CheckNode(const v1::NodeSpec& node) const;
  Status CheckExecutor(const std::string& executor) const;

  Engine& engine_;
  Connections& connections_;
  std::shared_ptr<AgentPeer> peer_;
  std::string executor_;
  ConnectionId connection_ = 0;  // Until its Hello.
};

// The service berth.agent.Agents.
Methods AgentMethods(Engine& engine, Connections& connections);

// For the agent inside the server: the same messages, without a network in between.
Dial DialInProcess(Engine& engine, Connections& connections);

}  // namespace berth
