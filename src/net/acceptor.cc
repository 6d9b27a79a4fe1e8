#include "net/acceptor.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/system.h"

namespace berth {
namespace {

// The pause after running out of descriptors. It is also the least time between two sweeps of a
// full table, so that a flood of connections costs little.
constexpr Duration kPauseWhenFull = std::chrono::milliseconds(100);
constexpr Duration kSweepInterval = std::chrono::seconds(2);

ino_t InodeOf(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

}  // namespace

bool Acceptor::Socket::IsOpen() const { return InodeOf(descriptor) == inode; }

void Acceptor::Socket::ShutDown() const {
  if (IsOpen()) shutdown(descriptor, SHUT_RDWR);
}

Acceptor::Acceptor(Fd listener, Settings settings)
    : listener_(std::move(listener)),
      settings_(std::move(settings)),
      table_(settings_.max_connections),
      thread_([this] { Loop(); }) {}

Acceptor::~Acceptor() { Close(); }

void Acceptor::Close() {
  shutdown(listener_.get(), SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
}

std::shared_ptr<ConnectionTable::Entry> Acceptor::Find(const Peer& peer) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_peer_.find(peer);
  return found != by_peer_.end() ? found->second : nullptr;
}

void Acceptor::Loop() {
  NameThisThread("berth-accept");
  for (pollfd watched{listener_.get(), POLLIN}; (watched.revents & POLLHUP) == 0;) {
    sockaddr_in6 from{};
    socklen_t size = sizeof from;
    auto* address = reinterpret_cast<sockaddr*>(&from);
    const int socket = accept4(listener_.get(), address, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0) {
      if (errno == EMFILE || errno == ENFILE) std::this_thread::sleep_for(kPauseWhenFull);
      if (SteadyNow() - swept_at_ >= kSweepInterval) Sweep();
      poll(&watched, 1, static_cast<int>(Millis(kSweepInterval)));
      // The port is at the same offset in sockaddr_in and sockaddr_in6.
    } else if (Admit(socket, {Ip::Of(*address), ntohs(from.sin6_port)})) {
      const int on = 1;
      setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
      settings_.on_accept(listener_.get(), socket);
    } else {
      close(socket);
    }
  }
}

bool Acceptor::Admit(int descriptor, const Peer& peer) {
  Forget(descriptor);
  if (table_.IsFull() && SteadyNow() - swept_at_ >= kPauseWhenFull) Sweep();
  const Socket socket{descriptor, InodeOf(descriptor)};
  auto entry = table_.Add(peer.first, [socket] { socket.ShutDown(); });
  if (entry == nullptr) return false;
  tracked_[descriptor] = {socket, peer, entry};
  const std::lock_guard lock(mutex_);
  by_peer_[peer] = std::move(entry);
  return true;
}

void Acceptor::Sweep() {
  std::vector<int> gone;
  for (const auto& [descriptor, one] : tracked_) {
    if (one.entry->IsOverdue(kHandshakeTimeout, settings_.idle_limit)) one.socket.ShutDown();
    if (!one.socket.IsOpen()) gone.push_back(descriptor);
  }
  for (const int descriptor : gone) Forget(descriptor);
  swept_at_ = SteadyNow();
}

void Acceptor::Forget(int descriptor) {
  const auto old = tracked_.extract(descriptor);
  if (old.empty()) return;
  const std::lock_guard lock(mutex_);
  // The peer may have reused its port for a newer connection, whose entry must stay.
  const auto found = by_peer_.find(old.mapped().peer);
  if (found != by_peer_.end() && found->second == old.mapped().entry) by_peer_.erase(found);
}

}  // namespace berth
