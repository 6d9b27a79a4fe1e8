#include "agent/host/keeper_watchdog.h"

#include <algorithm>

#include "agent/host/keeper/keeper_protocol.h"

namespace berth {
namespace {

constexpr Duration kPingInterval = std::chrono::seconds(1);

}  // namespace

bool KeeperWatchdog::TakePing(SteadyTime now) {
  if (unanswered_since_ || now < ping_at_) return false;
  unanswered_since_ = now;
  ping_at_ = now + kPingInterval;
  return true;
}

void KeeperWatchdog::NotePong(SteadyTime ping_sent_at) {
  unanswered_since_.reset();
  absl::erase_if(unconfirmed_, [&](const auto& launch) { return launch.second < ping_sent_at; });
}

bool KeeperWatchdog::IsSilent(SteadyTime now) const {
  return unanswered_since_ && now > *unanswered_since_ + kKeeperTimeout;
}

bool KeeperWatchdog::HasLateLaunches(SteadyTime now) const {
  return std::ranges::any_of(
      unconfirmed_, [&](const auto& launch) { return now > launch.second + kKeeperTimeout; });
}

std::vector<RunId> KeeperWatchdog::TakeUnread(SteadyTime now, const Journal& journal) {
  std::vector<RunId> unread;
  absl::erase_if(unconfirmed_, [&](const auto& launch) {
    const bool is_late = now > launch.second + kKeeperTimeout;
    if (is_late && !journal.runs().contains(launch.first)) unread.push_back(launch.first);
    return is_late;
  });
  return unread;
}

}  // namespace berth
