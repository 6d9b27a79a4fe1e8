#pragma once

#include <functional>
#include <memory>

#include "net/address.h"
#include "net/networks.h"

namespace berth {

// The server's side of one connection, in a protocol that always knows how many bytes come next.
class Dialogue {
 public:
  // The next read waits for the write, so a peer that does not read costs no more memory.
  struct Turn {
    std::string say;
    size_t hear = 0;  // 0 closes the connection.
  };
  // Call it once, from any thread, and before the server is destroyed.
  using Next = std::function<void(Turn)>;

  virtual ~Dialogue() = default;

  // First with no bytes. It must not block.
  virtual void OnBytes(std::string bytes, Next next) = 0;
  // Whether the peer has said who it is, and been accepted. It has little time for that.
  virtual bool IsAuthenticated() const = 0;
};

// Serves dialogues on one thread until it is destroyed. A connection closes if one turn takes
// minutes.
class TcpServer {
 public:
  using Open = std::function<std::unique_ptr<Dialogue>(const Ip& peer)>;

  // kAlreadyExists if the port is busy. For `most_connections`, see ConnectionTable.
  static Result<std::unique_ptr<TcpServer>> Start(const Address& address, size_t most_connections,
                                                  Open open);

  virtual ~TcpServer() = default;
};

}  // namespace berth
