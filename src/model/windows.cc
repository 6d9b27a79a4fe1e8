#include "model/windows.h"

#include <algorithm>

namespace berth {
namespace {

// The longest notice and grace period that a job has by default.
constexpr Duration kLongestStop = std::chrono::minutes(20);

}  // namespace

Window::Window(v1::Reservation reservation)
    : record(std::move(reservation)),
      start(FromMicros(record.start_time_us())),
      end(FromMicros(record.end_time_us())),
      stop_from(start - std::clamp((start - FromMicros(record.create_time_us())) / 10, Duration(),
                                   kLongestStop)) {}

}  // namespace berth
