#pragma once

#include <ctime>
#include <optional>
#include <string>

#include "base/time.h"
#include "berth/agent/keeper.pb.h"

namespace berth {

// The keeper's knowledge of how long the server will keep its runs. Once that has lapsed, the
// server may start their jobs elsewhere. It has no end until the first lease comes.
class KeeperLease {
 public:
  KeeperLease();
  KeeperLease(const KeeperLease&) = delete;
  KeeperLease& operator=(const KeeperLease&) = delete;
  ~KeeperLease() { timer_delete(alarm_); }

  void Accept(const agent::KeeperLease& lease);
  void ForgetAgent();
  // Also extends it, if the server is this machine's and cannot give the runs up for now.
  bool HasLapsed();
  // How soon HasLapsed must be called again.
  std::optional<Duration> TimeToNextLook() const;

 private:
  Duration Now() const;

  // Sends this process SIGCONT at the end, so that even a keeper that was stopped pauses its runs.
  timer_t alarm_{};
  std::optional<Duration> end_;
  Duration length_{};
  std::string server_folder_;
  bool agent_is_in_server_ = false;  // That server never gives up the runs of its own agent.
  Duration look_at_{};
};

}  // namespace berth
