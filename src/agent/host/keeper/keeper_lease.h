// The keeper's side of the lease. See agent_lease.h for the agent's.
#pragma once

#include <ctime>
#include <optional>
#include <string>

#include "base/time.h"
#include "berth/agent/keeper.pb.h"

namespace berth {

// Tracks until when the server will not give up the keeper's runs. After that the server may start
// their jobs elsewhere, so the keeper must pause them. Before the first lease arrives, it never
// lapses.
class KeeperLease {
 public:
  KeeperLease();
  KeeperLease(const KeeperLease&) = delete;
  KeeperLease& operator=(const KeeperLease&) = delete;
  ~KeeperLease() { timer_delete(alarm_); }

  // Ignores a lease that is not reconciled, if the current one has lapsed.
  void Accept(const agent::KeeperLease& lease);
  void ForgetAgent();
  // Also extends the lease if it is from a server on this machine that is not running, and so
  // cannot give the runs up.
  bool HasLapsed();
  // How soon HasLapsed must be called again.
  std::optional<Duration> TimeToNextCheck() const;

 private:
  Duration Now() const;

  // Sends this process SIGCONT when the lease ends, so that even a keeper that was stopped by a
  // signal wakes up and pauses its runs.
  timer_t alarm_{};
  std::optional<Duration> end_;
  Duration length_{};
  std::string server_folder_;
  // True while the agent inside the server is connected. A server never gives up the runs of its
  // own agent.
  bool agent_is_in_server_ = false;
  Duration check_server_at_{};
};

}  // namespace berth
