#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "core/recorder.h"

namespace berth {

// The server's end of a connection to an agent. Thread-safe, and never blocks.
class AgentPeer {
 public:
  virtual ~AgentPeer() = default;
  virtual void Send(agent::ServerMessage message) = 0;
  virtual void Close(const Status& cause) = 0;
};

// The agents that are connected, and all that the server sends them. Thread-safe.
class Connections {
 public:
  using OnChunk = std::function<void(Result<agent::OutputChunk>)>;

  // `leads` tells whether no other server can have taken over yet.
  Connections(agent::Welcome welcome, std::function<bool()> leads)
      : welcome_(std::move(welcome)), leads_(std::move(leads)) {}

  const agent::Welcome& welcome() const { return welcome_; }

  // `executor` is the one that its token is for, if it is for one.
  ConnectionId Add(std::shared_ptr<AgentPeer> peer, const std::string& executor);
  void Remove(ConnectionId connection);

  // What is meant for a connection that has gone is dropped.
  void Dispatch(Effects&& effects, const State& state);

  // Sends the connection its lease again. That needs no commit, so it works on a full disk too.
  void RenewLease(ConnectionId connection);
  // Tells every agent that the server is stopping in good order.
  void SayGoodbye();

  // The question is a ReadOutput or a Talk.
  // Calls `on_chunk` at most once, on any thread: with the agent's answer, or with kUnavailable if
  // the connection ends first. Returns an id for ForgetQuestion.
  uint64_t Ask(ConnectionId connection, agent::ServerMessage question, OnChunk on_chunk);
  void ForgetQuestion(uint64_t request_id);
  // With an `executor`, it answers only what a connection of that one was asked.
  void Deliver(agent::OutputChunk chunk, const std::string& executor = "");

  // The latest of each connection, as its agent sent them: they may name any run.
  using Measured = std::map<ConnectionId, std::shared_ptr<const agent::Measurements>>;
  void SetMeasurements(ConnectionId connection, agent::Measurements measurements);
  Measured measurements();

 private:
  struct Question {
    ConnectionId connection = 0;
    OnChunk on_chunk;
  };

  std::shared_ptr<AgentPeer> Find(ConnectionId connection);

  const agent::Welcome welcome_;
  const std::function<bool()> leads_;
  std::mutex mutex_;
  std::map<ConnectionId, std::shared_ptr<AgentPeer>> peers_;
  std::map<ConnectionId, std::string> executors_;
  std::map<ConnectionId, Duration> leases_;
  std::map<uint64_t, Question> questions_;
  Measured measured_;
  ConnectionId last_connection_ = 0;
  // Starts from the epoch, so that an answer meant for an earlier server matches nothing.
  uint64_t last_question_ = welcome_.epoch() << 40;
};

}  // namespace berth
