#include "agent/host/keeper/keeper_lease.h"

#include <csignal>

#include "agent/agent_lease.h"
#include "base/os/state_folder.h"

namespace berth {

KeeperLease::KeeperLease() {
  sigevent wake{};
  wake.sigev_notify = SIGEV_SIGNAL;
  wake.sigev_signo = SIGCONT;
  BERTH_CHECK(timer_create(CLOCK_BOOTTIME, &wake, &alarm_) == 0);
}

// Time spent suspended counts only if the server is remote. A server on this machine is suspended
// along with the keeper.
Duration KeeperLease::Now() const {
  return server_folder_.empty() ? TimeSinceBoot() : SteadyNow().time_since_epoch();
}

void KeeperLease::Accept(const agent::KeeperLease& lease) {
  if (!lease.is_reconciled() && HasLapsed()) return;
  length_ = std::chrono::milliseconds(lease.length_ms());
  server_folder_ = lease.server_folder();
  agent_is_in_server_ = !server_folder_.empty();
  end_ = agent_is_in_server_ ? Now() + length_ : Duration(lease.end_time_us());
  const int64_t alarm_us = agent_is_in_server_ ? 0 : lease.end_time_us();
  const itimerspec once{.it_value = {alarm_us / 1'000'000, alarm_us % 1'000'000 * 1000}};
  timer_settime(alarm_, TIMER_ABSTIME, &once, nullptr);
}

void KeeperLease::ForgetAgent() {
  if (std::exchange(agent_is_in_server_, false)) end_ = Now() + length_;
}

bool KeeperLease::HasLapsed() {
  if (!end_ || agent_is_in_server_) return false;
  const Duration now = Now();
  if (now >= *end_) return true;
  if (server_folder_.empty() || now < check_server_at_) return false;
  check_server_at_ = now + length_ / kRenewalsPerLease;
  // The next server gives every node a whole grace period from its start.
  if (IsServerStopped(StateFolder::Choose(server_folder_))) end_ = now + length_;
  return false;
}

std::optional<Duration> KeeperLease::TimeToNextCheck() const {
  const Duration now = Now();
  if (!end_ || agent_is_in_server_ || now >= *end_) return std::nullopt;
  return (server_folder_.empty() ? *end_ : std::min(*end_, check_server_at_)) - now;
}

}  // namespace berth
