#pragma once

#include <functional>
#include <memory>

#include "base/time.h"
#include "net/networks.h"

namespace berth {

// How long a new connection has for its handshake and its first request.
inline constexpr Duration kOpeningLimit = std::chrono::seconds(20);

// The open connections of one port, and which of them makes room for a new one when the port is
// full. So an address needs no limit of its own, and yet cannot keep others out.
//
// Connections are grouped by address and by whether they are anonymous, idle or in a call, and the
// largest group loses its oldest. Calls are spared, unless another address than the newcomer's has
// them on more than nine tenths of the port. Thread-safe.
class ConnectionTable {
 public:
  // A connection leaves the table when this is destroyed, which may be after the table is.
  class Entry {
   public:
    virtual ~Entry() = default;
    // It has shown a good token, and is no longer anonymous.
    virtual void Authenticate() = 0;
    virtual void BeginCall() = 0;
    virtual void EndCall() = 0;
    // Whether it has had no call for so long: the first if it is anonymous, or else the second.
    virtual bool IsOverdue(Duration anonymous, Duration authenticated) const = 0;
  };

  explicit ConnectionTable(size_t most);

  // Null if there is no room. `close` is called if the connection has to go, within a later call of
  // Add.
  std::shared_ptr<Entry> Add(const Ip& peer, std::function<void()> close);
  bool IsFull() const;

 private:
  class Member;
  struct Groups;

  std::shared_ptr<Groups> groups_;
};

}  // namespace berth
