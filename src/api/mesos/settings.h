#pragma once

#include <optional>

#include "base/time.h"
#include "net/address.h"

namespace berth::mesos {

struct Settings {
  bool listens = false;
  std::optional<Address> address;
  // An offer that has had no answer for this long yields to any other work.
  Duration offer_hold = std::chrono::seconds(2);
  Duration offer_timeout = std::chrono::seconds(30);
  // After a restart a framework has at least this long to return, whatever its failover time-out.
  Duration recovery_grace{};
};

}  // namespace berth::mesos
