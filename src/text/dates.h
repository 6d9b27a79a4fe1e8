// Dates and times as people type them, in the local time zone unless they name another.

#pragma once

#include <string_view>
#include <vector>

#include "base/status.h"
#include "base/time.h"

namespace berth {

// The span of time that a text names. "2026-03-01" is a whole day, and "March" a whole month. For a
// single moment, such as "14:00", `begin` equals `end`.
struct Period {
  Time begin;
  Time end;
  bool is_relative = false;  // The text gave a distance from now, such as "2h".
};

// Accepts these forms:
// - a day, with an optional "14:00" or "2pm": "2026-03-01", "2026/3/1", "1.3.2026", "25/3/26",
// "March 1, 2026", "1 Mar", "today", "yesterday", "monday";
// - a longer period: "March", "2026-03", "last month", "this week";
// - a moment: "now", "2h", "3 days ago", or RFC 3339.
//
// A time zone may follow: "9:00 Europe/Berlin", "9:00 UTC" or "9:00 +02:00".
//
// An incomplete date is its latest occurrence that has begun: in March 2026, "24 Dec" is in 2025.
// An ambiguous one, such as "3/4/2026", is refused, and the error lists its readings.
Result<Period> ParsePastPeriod(std::string_view text, Time now);

// Accepts the same days and times, and "2h" or "in 2h". An incomplete date is its next occurrence.
// A time of day that daylight saving skips or repeats is refused.
Result<Period> ParseFuturePeriod(std::string_view text, Time now);
// The beginning of ParseFuturePeriod's result. It is an error if that lies in the past.
Result<Time> ParseFutureTime(std::string_view text, Time now);

// Like ParseFuturePeriod, for the end of something that begins at `start`, which was written as
// `start_text`. An incomplete date is its next occurrence from `start`, and a text without a zone
// is in the zone of `start_text`. "2h", "tomorrow" and "next monday" still count from `now`.
Result<Period> ParseEndPeriod(std::string_view text, std::string_view start_text, Time start,
                              Time now);

enum class CalendarUnit { kDay, kMonth };

// The boundaries that divide [from, to) into local days or months: `from`, the start of each later
// unit, and `to`. After `max` inner boundaries the rest is left as one piece.
std::vector<Time> SplitByCalendar(Time from, Time to, CalendarUnit unit, size_t max);

}  // namespace berth
