#include "text/time_zones.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "base/os/files.h"
#include "base/strings.h"

namespace berth {
namespace {

constexpr size_t kLongestZoneName = 64;
constexpr int kLargestOffsetHours = 14;

// The name becomes a path in the zone database, so it must not be able to lead out of it.
bool IsSafeZoneName(std::string_view word) {
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("/_+-").find(c) != std::string_view::npos;
  };
  return !word.empty() && word.size() <= kLongestZoneName && absl::ascii_isalpha(word[0]) &&
         std::ranges::all_of(word, is_allowed);
}

bool LooksLikeZoneName(std::string_view word) {
  const size_t slash = word.find('/');
  return slash != std::string_view::npos && slash + 1 < word.size() &&
         absl::ascii_isalpha(word[slash + 1]) && IsSafeZoneName(word);
}

// The name of the zone that the file `path` holds, or links to. Empty if that is not known.
std::string NameOfZoneFile(const std::string& path) {
  constexpr std::string_view kFolder = "zoneinfo/";
  std::error_code error;
  const std::string target = std::filesystem::read_symlink(path, error).string();
  for (const std::string& candidate : {path, target}) {
    const size_t folder = candidate.rfind(kFolder);
    if (folder != std::string::npos) return candidate.substr(folder + kFolder.size());
  }
  if (!Exists(path)) return "UTC";
  return path == "/etc/localtime" ? std::string(Trim(ReadFile("/etc/timezone").value_or(""))) : "";
}

// Reads "+02:00" or "-0800".
std::optional<absl::TimeZone> ReadUtcOffset(std::string_view text) {
  if (text.size() != 5 && (text.size() != 6 || text[3] != ':')) return std::nullopt;
  const auto hours = ParseInteger<uint8_t>(text.substr(1, 2));
  const auto minutes = ParseInteger<uint8_t>(text.substr(text.size() - 2));
  if (!hours || !minutes || *hours > kLargestOffsetHours || *minutes > 59) return std::nullopt;
  return absl::FixedTimeZone((text[0] == '-' ? -60 : 60) * (*hours * 60 + *minutes));
}

// An offset or a "Z" counts only after a time of day, because a date can end in the same way.
TextInZone SplitOffUtcOffset(std::string_view text) {
  const size_t clock = text.find(':');
  if (clock != std::string_view::npos && text.ends_with('Z'))
    return {text.substr(0, text.size() - 1), absl::UTCTimeZone()};
  if (const size_t sign = text.find_last_of("+-"); sign != std::string_view::npos && clock < sign) {
    if (const auto zone = ReadUtcOffset(text.substr(sign)))
      return {Trim(text.substr(0, sign)), *zone};
  }
  return {text, absl::LocalTimeZone()};
}

}  // namespace

Result<TextInZone> SplitOffTimeZone(std::string_view text) {
  text = Trim(text);
  const size_t space = text.rfind(' ');
  if (space == std::string_view::npos) return SplitOffUtcOffset(text);
  const std::string_view word = text.substr(space + 1);
  TextInZone split{Trim(text.substr(0, space)), absl::UTCTimeZone()};
  if (Upper(word) == "UTC" || Upper(word) == "GMT") return split;
  if (!LooksLikeZoneName(word)) return SplitOffUtcOffset(text);
  if (absl::LoadTimeZone(std::string(word), &split.zone)) return split;
  return Invalid("{} is not a known time zone; write one such as Europe/Berlin, UTC or +02:00",
                 Quoted(word));
}

Result<absl::TimeZone> LoadNamedZone(std::string_view name) {
  absl::TimeZone zone;
  // Names begin with a capital. That leaves out "localtime", which differs between machines.
  if (IsSafeZoneName(name) && absl::ascii_isupper(name[0]) &&
      absl::LoadTimeZone(std::string(name), &zone))
    return zone;
  return Invalid("{} is not a known time zone; write one such as Europe/Berlin or UTC",
                 Quoted(name));
}

std::optional<std::string> LocalZoneName() {
  // An empty TZ means UTC, so it must be told from one that is not set.
  const char* variable = std::getenv("TZ");
  std::string name = variable != nullptr ? variable : "/etc/localtime";
  if (name.starts_with(':')) name.erase(0, 1);
  if (name.empty()) return "UTC";
  if (name.starts_with('/')) name = NameOfZoneFile(name);
  return LoadNamedZone(name).ok() ? std::optional(name) : std::nullopt;
}

Status CheckHappensOnce(absl::CivilSecond civil, absl::TimeZone zone) {
  const absl::TimeZone::TimeInfo found = zone.At(civil);
  if (found.kind == absl::TimeZone::TimeInfo::UNIQUE) return Ok();
  const std::string asked = absl::FormatTime(
      "%Y-%m-%d %H:%M", absl::FromCivil(civil, absl::UTCTimeZone()), absl::UTCTimeZone());
  if (found.kind == absl::TimeZone::TimeInfo::SKIPPED) {
    return Invalid(
        "{} does not exist, because daylight saving moves the clocks forward to {} that day; "
        "choose another time",
        asked, absl::FormatTime("%H:%M", found.trans, zone));
  }
  return Invalid(
      "{} happens twice, because daylight saving moves the clocks back that day; write {} or {}",
      asked, absl::FormatTime(absl::RFC3339_sec, found.pre, zone),
      absl::FormatTime(absl::RFC3339_sec, found.post, zone));
}

}  // namespace berth
