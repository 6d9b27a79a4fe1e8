// The agent's side of its lease: the server's promise to give up none of the node's runs for a
// while. The keeper pauses them when that ends, so that no job runs on two hosts at once.
#pragma once

#include <optional>
#include <string>

#include "base/state_folder.h"
#include "base/time.h"
#include "berth/agent/keeper.pb.h"
#include "client/endpoint.h"

namespace berth {

inline constexpr int kRenewalsPerLease = 10;

// Unlike SteadyNow, it also counts the time for which the machine was suspended.
Duration TimeSinceBoot();

// Whether the folder has the store, and no server has it open.
bool IsServerStopped(const StateFolder& folder);
// Whether each of the servers' machines answers that nothing listens at its address. A firewall or
// a proxy may answer the same. It blocks for some seconds at most.
bool RefusesConnections(Endpoint servers);

// Not thread-safe.
class AgentLease {
 public:
  // `folder` is the agent's. See agent.KeeperLease for `server_folder`, which may be empty.
  AgentLease(const Path& folder, std::string server_folder);

  // A lease counts from the question, because the answer may have been delayed.
  void NoteQuestion() { asked_at_ = TimeSinceBoot(); }
  // The lease that comes with a Welcome is not reconciled, and another answer follows it.
  agent::KeeperLease NoteAnswer(const agent::Lease& lease, bool is_reconciled);
  // Whether a server has said how long a lease is.
  bool is_known() const { return grace_ != Duration::max(); }
  bool IsRenewalDue() const;
  // How often to look whether a renewal is due.
  Duration interval() const { return grace_ / kRenewalsPerLease; }

  // A goodbye holds until the next Welcome, even if the agent is restarted.
  void NoteGoodbye();
  void NoteWelcome();
  bool has_goodbye() const { return has_goodbye_; }
  // For a server that was not running at `time`: the next gives every node a whole grace period.
  agent::KeeperLease From(Duration time) const;

 private:
  Path goodbye_file_;
  std::string server_folder_;
  Duration grace_ = Duration::max();
  std::optional<Duration> asked_at_;  // Set while an answer is awaited.
  Duration renew_at_ = Duration::max();
  bool has_goodbye_ = false;
};

}  // namespace berth
