// Points and lengths of time, as values. The clocks are in base/os/system.h.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"

namespace berth {

using Duration = std::chrono::microseconds;
// Wall-clock time, for records. It can jump.
using Time = std::chrono::sys_time<Duration>;
// Monotonic time, for deadlines.
using SteadyTime = std::chrono::time_point<std::chrono::steady_clock, Duration>;

// One moment, on both clocks.
struct Now {
  Time wall;
  SteadyTime steady;
};

inline int64_t Micros(Time time) { return time.time_since_epoch().count(); }
inline Time FromMicros(int64_t micros) { return Time(Duration(micros)); }
inline double Seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }
inline int64_t Millis(Duration duration) { return duration.count() / 1000; }

// The earlier of two deadlines. A missing one counts as never.
inline std::optional<SteadyTime> Earlier(std::optional<SteadyTime> a, std::optional<SteadyTime> b) {
  return a && b ? std::min(a, b) : std::max(a, b);
}

// Reads "90m", "1h30m", "1.5h", "1:30:00" and "2-00:00:00". "90" and "1:30" are ambiguous, and the
// error says what to write instead.
Result<Duration> ParseDuration(std::string_view text);

// Shows at most the two largest units: "250ms", "42s", "1h30m", "2d4h".
std::string FormatDuration(Duration duration);

// In the local time zone: "2026-03-01 14:00:05".
std::string FormatTime(Time time);
// "2026-03-01T14:00:05.25Z".
std::string FormatRfc3339(Time time);
Result<Time> ParseRfc3339(std::string_view text);

}  // namespace berth
