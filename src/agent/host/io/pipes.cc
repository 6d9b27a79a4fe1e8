#include "agent/host/io/pipes.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

namespace berth {
namespace {

Result<PipeEnds> GiveToAccount(PipeEnds ends, const Account& account) {
  if ((account.is_other && fchown(ends.theirs.get(), account.uid, account.gid) != 0) ||
      fcntl(ends.ours.get(), F_SETFL, O_NONBLOCK) != 0)
    return SystemError("cannot set up a pipe");
  return ends;
}

}  // namespace

Result<PipeEnds> OpenPipe(const Account& account, PipeDirection flow) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
  if (flow == PipeDirection::kToJob) std::swap(ends[0], ends[1]);
  return GiveToAccount({Fd(ends[0]), Fd(ends[1])}, account);
}

Result<PipeEnds> OpenTerminal(const Account& account, const v1::TerminalSize& size) {
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  PipeEnds ends{Fd(posix_openpt(kFlags))};
  std::array<char, 64> name{};
  if (!ends.ours || unlockpt(ends.ours.get()) != 0 ||
      ptsname_r(ends.ours.get(), name.data(), name.size()) != 0)
    return SystemError("cannot make a terminal");
  ASSIGN_OR_RETURN(ends.theirs, OpenFile(name.data(), kFlags));
  ResizeTerminal(ends.ours.get(), size);
  return GiveToAccount(std::move(ends), account);
}

void ResizeTerminal(int fd, const v1::TerminalSize& size) {
  const winsize window{static_cast<uint16_t>(size.rows()), static_cast<uint16_t>(size.columns())};
  ioctl(fd, TIOCSWINSZ, &window);
}

WatchedFd::WatchedFd(Fd fd, int epoll) : fd_(std::move(fd)), epoll_(epoll) {
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLET, .data = {.ptr = nullptr}};
  epoll_ctl(epoll_, EPOLL_CTL_ADD, fd_.get(), &event);
}

// Closing the descriptor would not remove it from epoll while a process that is just starting still
// has a copy.
WatchedFd::~WatchedFd() { epoll_ctl(epoll_, EPOLL_CTL_DEL, fd_.get(), nullptr); }

Fd Duplicate(int fd) { return Fd(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }

}  // namespace berth
