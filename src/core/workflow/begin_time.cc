#include "core/workflow/begin_time.h"

#include "base/limits.h"

namespace berth {
namespace {

// A time that has only just passed comes from a slow request or a client's clock, and not from a
// mistake.
constexpr Duration kBeginTolerance = std::chrono::minutes(5);

}  // namespace

Status CheckBeginTime(int64_t begin_time_us, Time now) {
  if (begin_time_us == 0) return Ok();
  if (begin_time_us < 0) return Invalid("begin: the time is before 1970");
  const Time time = FromMicros(begin_time_us);
  if (time - now > std::chrono::milliseconds(limits::kDurationMs))
    return Invalid("begin: the time is more than 100 years ahead");
  if (now - time <= kBeginTolerance) return Ok();
  return Invalid("begin: {} is {} in the past; name a time to come, or 'now'", FormatRfc3339(time),
                 FormatDuration(now - time));
}

}  // namespace berth
