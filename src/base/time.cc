#include "base/time.h"

#include <absl/time/time.h>

#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/limits.h"
#include "base/strings.h"

namespace berth {
namespace {

struct Unit {
  std::string_view name;
  int64_t millis;
};
constexpr std::array<Unit, 5> kUnits = {
    {{"d", 86'400'000}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1000}, {"ms", 1}}};

// Reads a form like "1h30m", and returns milliseconds.
std::optional<double> ParseUnits(std::string_view text) {
  double total = 0;
  do {
    const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
    text = Trim(text.substr(number.size()));
    const std::string_view name = text.substr(0, text.find_first_of("0123456789. "));
    text = Trim(text.substr(name.size()));
    const auto* unit = std::ranges::find(kUnits, name, &Unit::name);
    const auto value = ParseDouble(number);
    if (!value || unit == kUnits.end()) return std::nullopt;
    total += *value * static_cast<double>(unit->millis);
  } while (!text.empty());
  return total;
}

// Reads a form like "1:30:00" or "2-00:00:00", and returns milliseconds.
std::optional<double> ParseClock(std::string_view text) {
  const auto [before, after] = SplitOnce(text, '-');
  const auto parts = Split(after.value_or(before), ':');
  if (parts.size() != 3) return std::nullopt;
  const auto days = after ? ParseInteger<uint32_t>(before) : 0;
  const auto hours = ParseInteger<uint32_t>(parts[0]);
  const auto minutes = ParseInteger<uint32_t>(parts[1]);
  const auto seconds = ParseInteger<uint32_t>(parts[2]);
  if (!days || !hours || !minutes || !seconds) return std::nullopt;
  return (((*days * 24.0 + *hours) * 60 + *minutes) * 60 + *seconds) * 1000;
}

}  // namespace

Result<Duration> ParseDuration(std::string_view text) {
  text = Trim(text);
  if (text == "0") return Duration(0);
  if (ParseDouble(text) > 0) {
    return Invalid("{} has no unit; write {}s, {}m or {}h", Quoted(text), text, text, text);
  }
  if (const auto parts = Split(text, ':');
      parts.size() == 2 && ParseInteger<uint32_t>(parts[0]) && ParseInteger<uint32_t>(parts[1])) {
    return Invalid("{} is ambiguous; write {}h{}m or {}m{}s", Quoted(text), parts[0], parts[1],
                   parts[0], parts[1]);
  }
  const auto millis =
      text.find(':') == std::string_view::npos ? ParseUnits(text) : ParseClock(text);
  if (!millis) {
    return Invalid("{} is not a length of time; write 30s, 90m, 2d, 1:30:00 or 2-00:00:00",
                   Quoted(text));
  }
  if (*millis > limits::kDurationMs) return Invalid("{} is more than 100 years", Quoted(text));
  // A tiny duration must not round to 0, because a time limit of 0 means no limit.
  return Duration(std::chrono::milliseconds(std::max<int64_t>(std::llround(*millis), *millis > 0)));
}

std::string FormatDuration(Duration duration) {
  const int64_t millis = std::max<int64_t>(Millis(duration), 0);
  if (millis == 0) return "0s";
  if (millis < 1000) return fmt::format("{}ms", millis);
  if (millis < 10'000)
    return fmt::format("{}s", std::floor(static_cast<double>(millis) / 100) / 10);
  const auto* unit = std::ranges::find_if(kUnits, [&](Unit u) { return millis >= u.millis; });
  const auto* next = unit + 1;
  std::string text = fmt::format("{}{}", millis / unit->millis, unit->name);
  if (const int64_t rest = millis % unit->millis / next->millis; rest > 0 && next->name != "ms") {
    text += fmt::format("{}{}", rest, next->name);
  }
  return text;
}

std::string FormatRfc3339(Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", absl::FromUnixMicros(Micros(time)),
                          absl::UTCTimeZone());
}

Result<Time> ParseRfc3339(std::string_view text) {
  absl::Time time;
  if (absl::ParseTime(absl::RFC3339_full, std::string(text), &time, nullptr))
    return FromMicros(absl::ToUnixMicros(time));
  return Invalid("{} is not a time such as 2026-03-01T14:00:05Z", Quoted(text));
}

std::string FormatTime(Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixMicros(Micros(time)),
                          absl::LocalTimeZone());
}

}  // namespace berth
