// The agent's side of its lease. A lease is the server's promise not to give up any of the node's
// runs for some time. When it expires the keeper pauses the runs, so that no job runs on two hosts
// at once.
#pragma once

#include <optional>
#include <string>

#include "base/os/state_folder.h"
#include "base/time.h"
#include "berth/agent/keeper.pb.h"
#include "client/endpoint.h"

namespace berth {

inline constexpr int kRenewalsPerLease = 10;

// Unlike SteadyNow, it also counts the time for which the machine was suspended.
Duration TimeSinceBoot();

// Whether `folder` holds a store that no server has open.
bool IsServerStopped(const StateFolder& folder);
// Whether every one of the servers' addresses refuses connections. That suggests that no server is
// running, but a firewall or a proxy can give the same answer. Blocks for up to a second per
// address, and for name look-ups.
bool RefusesConnections(Endpoint servers);

// Tracks when to renew the lease, and turns the server's answers into leases for the keeper. Not
// thread-safe.
class AgentLease {
 public:
  // `folder` is the agent's. See agent.KeeperLease for `server_folder`, which may be empty.
  AgentLease(const Path& folder, std::string server_folder);

  // Call it on asking for a lease. A lease counts from the request, because the answer may be
  // delayed.
  void NoteRequest() { requested_at_ = TimeSinceBoot(); }
  // Returns the lease to pass to the keeper. The lease that comes with a Welcome is not reconciled,
  // and a second answer to the same request follows it.
  agent::KeeperLease NoteResponse(const agent::Lease& lease, bool is_reconciled);
  // Whether a server has said how long a lease is.
  bool is_known() const { return grace_ != Duration::max(); }
  bool IsRenewalDue() const;
  // How often to call IsRenewalDue.
  Duration interval() const { return grace_ / kRenewalsPerLease; }

  // Records that the server has shut down cleanly. This is kept on disk until the next Welcome, so
  // it survives a restart of the agent.
  void NoteGoodbye();
  void NoteWelcome();
  bool has_goodbye() const { return has_goodbye_; }
  // Returns a lease that starts at `time`, as given by TimeSinceBoot. It may be used without asking
  // if no server was running at `time`, because a starting server gives every node a whole grace
  // period.
  agent::KeeperLease LeaseFrom(Duration time) const;

 private:
  Path goodbye_file_;
  std::string server_folder_;
  Duration grace_ = Duration::max();
  std::optional<Duration> requested_at_;  // Set while an answer is awaited.
  Duration renew_at_ = Duration::max();
  bool has_goodbye_ = false;
};

}  // namespace berth
