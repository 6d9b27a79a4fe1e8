// The accept loop in front of gRPC.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "base/os/files.h"
#include "net/connection_table.h"

namespace berth {

// Accepts connections on its own thread, and passes them to a library that cannot limit them
// itself. It keeps them in a ConnectionTable, and shuts down those that are evicted or have gone
// too long without a call.
class Acceptor {
 public:
  struct Settings {
    size_t max_connections = 0;
    Duration idle_limit{};  // For an authenticated connection.
    // Called on the acceptor's thread with each new socket. It takes ownership of the socket.
    std::function<void(int listener, int socket)> on_accept;
  };
  using Peer = std::pair<Ip, uint16_t>;

  Acceptor(Fd listener, Settings settings);
  ~Acceptor();

  // Stops accepting. `on_accept` is not called after this returns.
  void Close();
  // The entry of the connection from `peer`, or null if it is gone. Thread-safe.
  std::shared_ptr<ConnectionTable::Entry> Find(const Peer& peer) const;

 private:
  // The library does not report closing a socket, and its descriptor may then be reused. The inode
  // tells whether the descriptor still refers to the same socket.
  struct Socket {
    bool IsOpen() const;
    void ShutDown() const;

    int descriptor = -1;
    ino_t inode = 0;
  };
  struct Tracked {
    Socket socket;
    Peer peer;
    std::shared_ptr<ConnectionTable::Entry> entry;
  };

  void Loop();
  bool Admit(int descriptor, const Peer& peer);
  void Sweep();
  void Forget(int descriptor);

  Fd listener_;
  const Settings settings_;
  ConnectionTable table_;
  // By descriptor. Includes sockets closed since the last sweep.
  std::map<int, Tracked> tracked_;
  SteadyTime swept_at_;
  mutable std::mutex mutex_;
  std::map<Peer, std::shared_ptr<ConnectionTable::Entry>> by_peer_;
  std::thread thread_;
};

}  // namespace berth
