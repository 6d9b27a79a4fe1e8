#include "model/windows.h"

#include <algorithm>

namespace berth {

Window::Window(v1::Reservation reservation)
    : record(std::move(reservation)),
      start(FromMicros(record.start_time_us())),
      end(FromMicros(record.end_time_us())),
      stop_from(start - std::clamp((start - FromMicros(record.create_time_us())) / 10, Duration(),
                                   kLongestStop)) {}

Time Window::StopTime(Duration time_to_stop) const {
  const Time in_time = start - std::min(time_to_stop, kLongestStop);
  return in_time >= FromMicros(record.create_time_us()) ? in_time : stop_from;
}

}  // namespace berth
