#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "base/files.h"
#include "net/connection_table.h"

namespace berth {

// Accepts connections for a library that has no limit on them, and shuts down those that must make
// room or have no call for too long, until it is destroyed.
class Doorway {
 public:
  struct Settings {
    size_t most_connections = 0;
    Duration idle_limit{};  // For an authenticated connection.
    // Gets each socket, on a thread of its own, and must close it in the end.
    std::function<void(int listener, int socket)> take;
  };
  using Peer = std::pair<Ip, uint16_t>;

  Doorway(Fd listener, Settings settings);
  ~Doorway();

  // Returns once `take` is no longer called.
  void Close();
  // Null if that connection is gone. Thread-safe.
  std::shared_ptr<ConnectionTable::Entry> Find(const Peer& peer) const;

 private:
  // The library does not say when it closes one, and the descriptor may then be used again.
  struct Socket {
    bool IsOpen() const;
    void ShutDown() const;

    int descriptor = -1;
    ino_t inode = 0;
  };
  struct HandedOn {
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
  std::map<int, HandedOn> handed_on_;  // By descriptor. Some have been closed since.
  SteadyTime swept_at_;
  mutable std::mutex mutex_;
  std::map<Peer, std::shared_ptr<ConnectionTable::Entry>> by_peer_;
  std::thread thread_;
};

}  // namespace berth
