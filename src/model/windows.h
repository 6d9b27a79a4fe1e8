// Operators' reservations and maintenance windows, as the nodes' timelines have them.
#pragma once

#include <cstdint>
#include <memory>

#include "base/time.h"
#include "berth/v1/types.pb.h"

namespace berth {

// The longest notice and grace period that a job has by default. No run is stopped earlier than
// this before a window.
inline constexpr Duration kLongestStop = std::chrono::minutes(20);

// A v1::Reservation, with its times in the form that scheduling uses. It is immutable.
struct Window {
  explicit Window(v1::Reservation reservation);

  uint64_t id() const { return record.id(); }
  bool IsMaintenance() const { return record.subjects().empty(); }
  // When a run is preempted that would outlast `start`, and that takes so long to stop. It is just
  // in time, or at `stop_from` if the window was announced too late for that.
  Time StopTime(Duration time_to_stop) const;

  v1::Reservation record;
  Time start;
  Time end;
  // From this time on, front ends get no resources on the nodes. It is kLongestStop before `start`,
  // or a tenth of the time from the announcement to `start` if that is less.
  Time stop_from;
};

}  // namespace berth
