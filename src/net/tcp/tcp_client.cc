#include "net/tcp/tcp_client.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/os/system.h"

namespace berth {
namespace {

Status Broken(int error) { return Error(Code::kUnavailable, "{}", ErrnoText(error)); }

}  // namespace

Result<TcpClient> TcpClient::Connect(const Address& address, Duration limit,
                                     const Networks* admitted) {
  ASSIGN_OR_RETURN(const std::vector<Ip> ips, Resolve(address.host));
  Status failure =
      Error(Code::kPermissionDenied, "{} is not an admitted host", ips.front().ToString());
  TcpClient client(Fd(), SteadyNow() + limit);
  for (const Ip& ip : ips) {
    if (admitted != nullptr && !admitted->Has(ip)) continue;
    failure = client.Dial({ip.ToString(), address.port});
    if (failure.ok()) return client;
  }
  return failure;
}

Status TcpClient::Dial(const Address& numeric) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(numeric.host.c_str(), std::to_string(numeric.port).c_str(), &hints, &found) != 0)
    return Broken(EINVAL);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  socket_ = Fd(socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket_) return Broken(errno);
  const int on = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  if (connect(socket_.get(), found->ai_addr, found->ai_addrlen) != 0 && errno != EINPROGRESS)
    return Broken(errno);
  RETURN_IF_ERROR(Await(POLLOUT));
  int error = 0;
  socklen_t size = sizeof(error);
  getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error == 0 ? Ok() : Broken(error);
}

Status TcpClient::Await(short events) {
  for (pollfd watched{socket_.get(), events}; SteadyNow() < deadline_;) {
    if (poll(&watched, 1, static_cast<int>(std::max<int64_t>(Millis(deadline_ - SteadyNow()), 1))) >
        0)
      return Ok();
  }
  return Error(Code::kDeadlineExceeded, "it did not answer in time");
}

Status TcpClient::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    RETURN_IF_ERROR(Await(POLLOUT));
    const ssize_t sent = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return Broken(errno);
    bytes.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return Ok();
}

Result<std::string> TcpClient::Read(size_t bytes) {
  std::string all;
  for (std::array<char, 16 * kKiB> piece{}; all.size() < bytes;) {
    RETURN_IF_ERROR(Await(POLLIN));
    const ssize_t got =
        recv(socket_.get(), piece.data(), std::min(piece.size(), bytes - all.size()), 0);
    if (got == 0) break;
    if (got < 0 && errno != EAGAIN) return Broken(errno);
    all.append(piece.data(), std::max<ssize_t>(got, 0));
  }
  return all;
}

}  // namespace berth
