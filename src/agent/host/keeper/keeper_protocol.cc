#include "agent/host/keeper/keeper_protocol.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

namespace berth {
namespace {

template <class Use>
Result<Fd> UseSocket(const Path& folder, Use use) {
  ASSIGN_OR_RETURN(const Fd directory, OpenFile(folder, O_PATH | O_DIRECTORY));
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}/keeper.socket", directory.get())
      .copy(address.sun_path, sizeof address.sun_path - 1);
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (fd && use(fd.get(), address)) return fd;
  return SystemError("cannot use " + (folder / "keeper.socket").string());
}

}  // namespace

Result<Fd> ListenAsKeeper(const Path& folder) {
  return UseSocket(folder, [](int fd, const sockaddr_un& address) {
    unlink(address.sun_path);
    // Whoever can connect can run programs as the keeper's account.
    return bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
           chmod(address.sun_path, 0600) == 0 && listen(fd, 8) == 0;
  });
}

Result<Fd> ConnectToKeeper(const Path& folder) {
  return UseSocket(folder, [](int fd, const sockaddr_un& address) {
    return connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  });
}

}  // namespace berth
