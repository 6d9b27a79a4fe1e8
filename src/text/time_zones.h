// Time zones as people write them after a time, and the times that daylight saving makes unclear.
#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"

namespace berth {

struct TextInZone {
  std::string_view text;
  absl::TimeZone zone;
};

// Takes "Europe/Berlin", "UTC", "Z", "+02:00" or "-0800" from the end of a date or time. Without
// one, the zone is the local one. The result points into `text`.
Result<TextInZone> SplitOffTimeZone(std::string_view text);

// Loads a zone by its name in the zone database, such as "Europe/Berlin" or "UTC".
Result<absl::TimeZone> LoadNamedZone(std::string_view name);

// The name of the local zone, from TZ or else the machine's settings, if LoadNamedZone knows it.
std::optional<std::string> LocalZoneName();

// Refuses a time that the clocks of the zone skip or show twice. The error says what to write.
Status CheckHappensOnce(absl::CivilSecond civil, absl::TimeZone zone);

}  // namespace berth
