#include "agent/agent_lease.h"

#include <absl/cleanup/cleanup.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <ctime>

#include "base/strings.h"

namespace berth {
namespace {

constexpr timeval kRefusalCheckTimeout = {.tv_sec = 1};

bool IsRefused(const addrinfo& candidate) {
  const Fd probe(socket(candidate.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  setsockopt(probe.get(), SOL_SOCKET, SO_SNDTIMEO, &kRefusalCheckTimeout,
             sizeof kRefusalCheckTimeout);
  return connect(probe.get(), candidate.ai_addr, candidate.ai_addrlen) != 0 &&
         errno == ECONNREFUSED;
}

bool IsRefused(const Address& address) {
  const addrinfo hints{.ai_flags = AI_ADDRCONFIG, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found) != 0)
    return false;
  const absl::Cleanup release = [&] { freeaddrinfo(found); };
  const addrinfo* candidate = found;
  while (candidate != nullptr && IsRefused(*candidate)) candidate = candidate->ai_next;
  return candidate == nullptr;
}

}  // namespace

Duration TimeSinceBoot() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec / 1000);
}

bool IsServerStopped(const StateFolder& folder) {
  return Exists(folder.log()) && !IsLocked(folder.lock()) && !Exists(folder.moved());
}

bool RefusesConnections(Endpoint servers) {
  for (size_t left = servers.size(); left > 0; --left, servers.UseNextServer()) {
    if (!IsRefused(servers.address())) return false;
  }
  return true;
}

AgentLease::AgentLease(const Path& folder, std::string server_folder)
    : goodbye_file_(folder / "goodbye"), server_folder_(std::move(server_folder)) {
  if (const auto grace_ms = ParseInteger<int64_t>(ReadFile(goodbye_file_).value_or(""))) {
    grace_ = std::chrono::milliseconds(*grace_ms);
    has_goodbye_ = true;
  }
}

agent::KeeperLease AgentLease::NoteResponse(const agent::Lease& lease, bool is_reconciled) {
  grace_ = std::chrono::milliseconds(lease.length_ms());
  const Duration requested_at = requested_at_.value_or(Duration());
  if (is_reconciled) requested_at_.reset();
  renew_at_ = requested_at + interval() / 2;
  agent::KeeperLease granted = LeaseFrom(requested_at);
  granted.set_is_reconciled(is_reconciled);
  return granted;
}

bool AgentLease::IsRenewalDue() const {
  return server_folder_.empty() && !requested_at_ && TimeSinceBoot() >= renew_at_;
}

void AgentLease::NoteGoodbye() {
  if (!is_known() || !server_folder_.empty()) return;
  has_goodbye_ = true;
  ReplaceFile(goodbye_file_, std::to_string(Millis(grace_))).IgnoreError();
}

void AgentLease::NoteWelcome() {
  if (std::exchange(has_goodbye_, false)) unlink(goodbye_file_.c_str());
}

agent::KeeperLease AgentLease::LeaseFrom(Duration time) const {
  // The lease ends early, to allow for clock drift and for the time that the keeper needs to pause
  // every process. The margin is 6 s of a 60 s grace period, 1 s of 5 s, and 0.5 s of 1 s.
  const Duration margin =
      std::max(grace_ / 10, std::min<Duration>(grace_ / 2, std::chrono::seconds(1)));
  agent::KeeperLease lease;
  lease.set_end_time_us((time + grace_ - margin).count());
  lease.set_length_ms(Millis(grace_ - margin));
  lease.set_server_folder(server_folder_);
  return lease;
}

}  // namespace berth
