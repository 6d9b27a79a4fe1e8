// Limits the number of connections to a port, fairly among the peers.
#pragma once

#include <functional>
#include <memory>

#include "base/time.h"
#include "net/networks.h"

namespace berth {

// How long a new connection has for its handshake and its first request.
inline constexpr Duration kHandshakeTimeout = std::chrono::seconds(20);

// Tracks the open connections of one port, and picks one to evict when the port is full. So no
// address needs a limit of its own, and yet none can keep the others out. Thread-safe.
//
// Connections are grouped by address and by state: anonymous, idle or in a call. The oldest
// connection of the largest group is evicted. Connections in a call are spared, unless their group
// fills more than 90% of the port and the newcomer has another address. For example, on a full port
// of 100, an address with 91 calls loses one to another address, but with 90 it loses none.
//
// Anonymous connections also have a limit of their own: an eighth of the limit on open files.
class ConnectionTable {
 public:
  // One connection. Destroying the entry removes it from the table, and the entry may outlive the
  // table.
  class Entry {
   public:
    virtual ~Entry() = default;
    // Records that the peer has shown a valid token.
    virtual void Authenticate() = 0;
    virtual void BeginCall() = 0;
    virtual void EndCall() = 0;
    // Whether the connection has gone without a call for its time limit, which is `anonymous` or
    // `authenticated` according to its state.
    virtual bool IsOverdue(Duration anonymous, Duration authenticated) const = 0;
  };

  explicit ConnectionTable(size_t max_size);

  // Returns null if the table is full and nothing may be evicted. If this connection is evicted
  // later, `close` is called from within the Add that evicts it.
  std::shared_ptr<Entry> Add(const Ip& peer, std::function<void()> close);
  bool IsFull() const;

 private:
  class Member;
  struct Groups;

  std::shared_ptr<Groups> groups_;
};

}  // namespace berth
