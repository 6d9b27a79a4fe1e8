// Cron lines, and the times at which they fire.
#pragma once

#include <absl/time/time.h>

#include <bitset>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "base/time.h"

namespace berth {

// A cron line in a time zone. A line that names every hour follows the time that really passes.
// Any other fires once for each time that it names: when the clocks jump if daylight saving skips
// that time, and the first time round if it repeats it.
class Cron {
 public:
  // Reads five fields (minute, hour, day of the month, month, day of the week) or a word such as
  // "@daily". "CRON_TZ=Europe/Berlin" or "TZ=Europe/Berlin" may come first, and the default is UTC.
  // A line that never fires is refused.
  static Result<Cron> Parse(std::string_view text);
  // Whether `text` begins with a time zone.
  static bool NamesZone(std::string_view text);
  // The text that Parse reads as `line` in that zone.
  static std::string InZone(std::string_view line, std::string_view zone_name);

  // Without the zone, and with single spaces.
  const std::string& line() const { return line_; }
  const std::string& zone_name() const { return zone_name_; }

  // The first firing that is later than `time`.
  Time NextAfter(Time time) const;

  // Says what happens when daylight saving next skips a time of the line, and when it next repeats
  // one. It looks two years ahead.
  std::vector<std::string> DaylightSavingNotes(Time now) const;

 private:
  using Values = std::bitset<60>;

  Cron() = default;
  Status ReadFields(const std::vector<std::string_view>& fields);
  bool NamesEveryHour() const { return hours_.count() == 24; }
  bool NamesDay(absl::CivilDay day) const;
  std::optional<absl::CivilDay> FirstDayFrom(absl::CivilDay day) const;
  // The first minute in [from, to) that the line names.
  std::optional<absl::CivilMinute> FirstMinuteIn(absl::CivilMinute from,
                                                 absl::CivilMinute to) const;
  // The day's first firing that is later than `after`, or the infinite future.
  absl::Time FirstOn(absl::CivilDay day, absl::Time after) const;

  std::string line_;
  std::string zone_name_ = "UTC";
  absl::TimeZone zone_ = absl::UTCTimeZone();
  Values minutes_;
  Values hours_;
  Values days_;
  Values months_;
  Values weekdays_;  // Sunday is 0.
  // As in cron, one of the two fields for days is enough if neither begins with "*".
  bool either_day_suffices_ = false;
};

}  // namespace berth
