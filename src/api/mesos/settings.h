// The settings of the Mesos front end, from the flags of `berth serve`.
#pragma once

#include <optional>

#include "base/time.h"
#include "net/address.h"

namespace berth::mesos {

struct Settings {
  // Whether --mesos was given.
  bool listens = false;
  // Where to listen. The default is port 5050.
  std::optional<Address> address;
  // An offer that has had no answer for this long yields to any other work.
  Duration offer_hold = std::chrono::seconds(2);
  // An offer that has had no answer for this long is rescinded.
  Duration offer_timeout = std::chrono::seconds(30);
  // After a restart, or after its authorization ends, a framework has at least this long to
  // subscribe again, whatever its failover timeout.
  Duration recovery_grace{};
};

}  // namespace berth::mesos
