// The main loop of a server process.
#pragma once

#include <memory>
#include <optional>

#include "agent/agent.h"
#include "daemon/front_ends.h"
#include "daemon/serve_settings.h"

namespace berth {

// Runs a server and its built-in agent until it is told to stop. With SQLite the server leads from
// start to end. With PostgreSQL it stands by until it gets the lease, leads until it loses the
// lease or cannot write, and then stands by again. Not thread-safe.
class Daemon {
 public:
  // What the daemon needs from the command that runs it: signals, flags and the terminal. Methods
  // are called on the thread of Run, unless they say otherwise.
  class Delegate {
   public:
    virtual ~Delegate() = default;

    // Describes this machine to the built-in agent. Not called with --no-agent.
    virtual Result<Agent::Options> PrepareAgent(const StateFolder& folder) = 0;
    // Called once, when the ports are first open. `leader` is null if the server stands by.
    virtual Status Announce(const Address& grpc, const HttpListener& http,
                            const Server* leader) = 0;
    // Waits for up to `limit`. Returns the status to end with, or nullopt to go on.
    virtual std::optional<Status> AwaitStop(Duration limit) = 0;
    // Makes AwaitStop return `status`. Called from any thread.
    virtual void RequestStop(const Status& status) = 0;
    // Reads the settings again, and applies them. Called from any thread.
    virtual Result<v1::ReloadResponse> Reload() = 0;
  };

  // `settings` must be complete. Both arguments must outlive the daemon.
  Daemon(const ServeSettings& settings, Delegate& delegate);

  // Blocks until the server has stopped. Running jobs go on. Call once.
  Status Run();

  // For the delegate's Announce, AwaitStop and Reload. It does not exist before those are called.
  ServerContext& context() { return *context_; }

 private:
  Status LeadAlone();
  Status RunWithFailover();
  // Returns the stores once this server has taken over, or nullopt if the process is to end.
  Result<std::optional<Recovered>> StandBy();
  // Returns OK if the process is to end, and otherwise why this server can no longer lead.
  Status Lead(Recovered recovered, Agent* agent);

  // Returns null with --no-agent.
  Result<std::unique_ptr<Agent>> StartAgent(Dial dial);
  Status Listen(Server& server);
  Status AnnounceOnce(const Address& grpc, const HttpListener& http, const Server* leader);
  // Waits for up to `limit`. Returns false once the process is to end.
  bool KeepRunning(Duration limit);

  const ServeSettings& settings_;
  Delegate& delegate_;
  const StateFolder folder_;
  const ApiFrontEnds front_ends_;
  Fd folder_lock_;
  std::unique_ptr<ServerContext> context_;
  bool has_announced_ = false;
  std::optional<Status> exit_status_;  // Set once the process is to end.
};

}  // namespace berth
