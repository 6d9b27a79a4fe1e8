// Operators' reservations and maintenance windows, as the nodes' timelines have them.
#pragma once

#include <cstdint>
#include <memory>

#include "base/time.h"
#include "berth/v1/types.pb.h"

namespace berth {

// A v1::Reservation, with its times in the form that scheduling uses. It is immutable.
struct Window {
  explicit Window(v1::Reservation reservation);

  uint64_t id() const { return record.id(); }
  bool IsMaintenance() const { return record.subjects().empty(); }

  v1::Reservation record;
  Time start;
  Time end;
  // Runs that would outlast `start` are stopped early enough for their notice and grace period, but
  // not before this time. It is 20 minutes before `start`, or a tenth of the time from the
  // announcement to `start` if that is less.
  Time stop_from;
};

}  // namespace berth
