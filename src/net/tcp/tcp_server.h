// A TCP server for binary protocols that always know how many bytes come next.
#pragma once

#include <functional>
#include <memory>

#include "net/address.h"
#include "net/networks.h"

namespace berth {

// The protocol's state for one connection. The server repeats three steps: it calls OnBytes, writes
// what the session asks it to, and reads as many bytes as the session asks for.
class TcpSession {
 public:
  // The read starts only after the write is done, so a peer that does not read cannot make the
  // server buffer more.
  struct NextIo {
    std::string output;
    size_t read_bytes = 0;  // 0 closes the connection.
  };
  // Call it exactly once for each OnBytes, from any thread, and before the server is destroyed.
  using Next = std::function<void(NextIo)>;

  virtual ~TcpSession() = default;

  // Receives the bytes that were asked for. The first call, just after connecting, has none. Must
  // not block.
  virtual void OnBytes(std::string bytes, Next next) = 0;
  // Whether the peer has identified itself and been accepted. Otherwise its connection is closed
  // after kHandshakeTimeout.
  virtual bool IsAuthenticated() const = 0;
};

// Serves sessions on one thread until it is destroyed. A connection is closed if one write and read
// take more than two minutes.
class TcpServer {
 public:
  using Open = std::function<std::unique_ptr<TcpSession>(const Ip& peer)>;

  // kAlreadyExists if the port is busy. For `max_connections`, see ConnectionTable.
  static Result<std::unique_ptr<TcpServer>> Start(const Address& address, size_t max_connections,
                                                  Open open);

  virtual ~TcpServer() = default;
};

}  // namespace berth
