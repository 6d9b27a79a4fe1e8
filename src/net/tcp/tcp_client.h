// A blocking TCP client.
#pragma once

#include "base/os/files.h"
#include "base/time.h"
#include "net/address.h"
#include "net/networks.h"

namespace berth {

// A connection with one deadline for its whole life: `limit` after Connect has resolved the host.
// Calls that would block past it fail with kDeadlineExceeded. Not thread-safe.
class TcpClient {
 public:
  // If `admitted` is not null, only addresses within it are tried. Pass it whenever the host's name
  // comes from a request.
  static Result<TcpClient> Connect(const Address& address, Duration limit,
                                   const Networks* admitted = nullptr);

  Status Write(std::string_view bytes);
  // Returns `bytes` bytes, or fewer if the peer has closed.
  Result<std::string> Read(size_t bytes);

  // The non-blocking socket, for running another protocol such as TLS over it.
  int fd() const { return socket_.get(); }
  // Waits for `events`, as poll takes them.
  Status Await(short events);

 private:
  TcpClient(Fd socket, SteadyTime deadline) : socket_(std::move(socket)), deadline_(deadline) {}

  Status Dial(const Address& numeric);

  Fd socket_;
  SteadyTime deadline_;
};

}  // namespace berth
