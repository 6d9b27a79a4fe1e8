// Dates and times as people type them, in the local time zone.

#pragma once

#include <string_view>
#include <vector>

#include "base/status.h"
#include "base/time.h"

namespace berth {

// What a text names: a whole day or month, or a moment, which begins and ends at once.
struct Period {
  Time begin;
  Time end;
};

// Reads "2026-03-01", "2026/3/1", "1.3.2026", "25/3/26", "March 1, 2026", "1 Mar", "March",
// "2026-03", "today", "yesterday" and "monday", each day with an optional "14:00" or "2pm"; "now";
// "last month" and "this week"; "2h" or "3 days ago"; and RFC 3339. What leaves the year out is the
// latest such day that has begun. One that can be read two ways, such as "3/4/2026", is refused
// with both.
Result<Period> ParsePastPeriod(std::string_view text, Time now);

// Reads "2h" or "in 2h", and the days and times above. What leaves something out is the next such.
Result<Period> ParseComingPeriod(std::string_view text, Time now);
// The start of that, which must not have passed.
Result<Time> ParseComingTime(std::string_view text, Time now);

enum class CalendarUnit { kDay, kMonth };

// `from`, the start of each further unit before `to`, and `to`. It gives up after `most`.
std::vector<Time> SplitByCalendar(Time from, Time to, CalendarUnit unit, size_t most);

}  // namespace berth
