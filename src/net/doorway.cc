#include "net/doorway.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"

namespace berth {
namespace {

// Also between two counts, so that a flood of connections costs little.
constexpr Duration kPauseWhenFull = std::chrono::milliseconds(100);

ino_t InodeOf(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

}  // namespace

Doorway::Doorway(Fd listener, size_t most_connections, std::function<void(int, int)> take)
    : listener_(std::move(listener)),
      most_connections_(most_connections),
      take_(std::move(take)),
      thread_([this] { Loop(); }) {}

Doorway::~Doorway() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

void Doorway::Loop() {
  NameThisThread("berth-accept");
  for (pollfd watched{listener_.get(), POLLIN}; (watched.revents & POLLHUP) == 0;) {
    const int socket = accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0) {
      if (errno == EMFILE || errno == ENFILE) std::this_thread::sleep_for(kPauseWhenFull);
      poll(&watched, 1, -1);
    } else if (handed_on_.erase(socket); HasRoom()) {
      const int on = 1;
      setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
      handed_on_[socket] = InodeOf(socket);
      take_(listener_.get(), socket);
    } else {
      close(socket);
    }
  }
}

bool Doorway::HasRoom() {
  if (handed_on_.size() >= most_connections_ && SteadyNow() - counted_at_ >= kPauseWhenFull) {
    std::erase_if(handed_on_, [](const auto& one) { return InodeOf(one.first) != one.second; });
    counted_at_ = SteadyNow();
  }
  return handed_on_.size() < most_connections_;
}

}  // namespace berth
