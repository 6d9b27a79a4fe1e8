#pragma once

#include "base/files.h"
#include "base/time.h"
#include "net/address.h"
#include "net/networks.h"

namespace berth {

// A connection whose calls block, but not past one deadline.
class TcpClient {
 public:
  // With `admitted`, only an address among those is tried: for a host that a caller has named.
  static Result<TcpClient> Connect(const Address& address, Duration limit,
                                   const Networks* admitted = nullptr);

  Status Write(std::string_view bytes);
  // Fewer only if the peer has closed.
  Result<std::string> Read(size_t bytes);

  // For another protocol on top. The socket does not block.
  int fd() const { return socket_.get(); }
  Status Await(short events);

 private:
  TcpClient(Fd socket, SteadyTime deadline) : socket_(std::move(socket)), deadline_(deadline) {}

  Status Dial(const Address& numeric);

  Fd socket_;
  SteadyTime deadline_;
};

}  // namespace berth
