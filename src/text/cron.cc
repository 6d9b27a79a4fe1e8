#include "text/cron.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "text/time_zones.h"

namespace berth {
namespace {

constexpr size_t kLongestCronLine = 1024;
// Within 40 years, every date falls on every day of the week.
constexpr int kCronDaysAhead = 41 * 366;
constexpr int kClockChangesInTwoYears = 4;

struct CronField {
  std::string_view what;
  int lowest;
  int highest;
  std::string_view names;  // For the values from `lowest` on.
};

constexpr auto kCronFields = std::to_array<CronField>({
    {"minute", 0, 59, ""},
    {"hour", 0, 23, ""},
    {"day of the month", 1, 31, ""},
    {"month", 1, 12,
     "january february march april may june july august september october november december"},
    {"day of the week", 0, 7, "sunday monday tuesday wednesday thursday friday saturday"},
});

constexpr auto kCronWords = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"@hourly", "0 * * * *"},
    {"@daily", "0 0 * * *"},
    {"@midnight", "0 0 * * *"},
    {"@weekly", "0 0 * * 0"},
    {"@monthly", "0 0 1 * *"},
    {"@yearly", "0 0 1 1 *"},
    {"@annually", "0 0 1 1 *"},
});

std::vector<std::string_view> SplitAtBlanks(std::string_view text) {
  std::vector<std::string_view> words;
  for (const std::string_view piece : Split(text, ' ')) {
    for (const std::string_view word : Split(piece, '\t')) {
      if (!word.empty()) words.push_back(word);
    }
  }
  return words;
}

Result<std::vector<std::string_view>> ExpandCronWord(std::vector<std::string_view> words) {
  if (words.empty() || !words[0].starts_with('@')) return words;
  for (const auto& [word, fields] : kCronWords) {
    if (words.size() == 1 && Lower(words[0]) == word) return Split(fields, ' ');
  }
  return Invalid("{} is not one of @hourly, @daily, @weekly, @monthly and @yearly",
                 Quoted(fmt::to_string(fmt::join(words, " "))));
}

Result<int> ReadCronValue(std::string_view text, const CronField& field) {
  if (const auto number = ParseInteger<int>(text);
      number && *number >= field.lowest && *number <= field.highest)
    return *number;
  const std::vector<std::string_view> names = Split(field.names, ' ');
  for (size_t at = 0; at < names.size(); ++at) {
    if (text.size() >= 3 && names[at].starts_with(Lower(text)))
      return field.lowest + static_cast<int>(at);
  }
  return Invalid(
      "{} is not a number from {} to {}{}", Quoted(text), field.lowest, field.highest,
      field.names.empty() ? "" : fmt::format(", or a name such as {}", field.names.substr(0, 3)));
}

// Reads "*", "5" or "1-5". With a step, "5" stands for the values from 5 on.
Result<std::pair<int, int>> ReadCronRange(std::string_view text, bool has_step,
                                          const CronField& field) {
  if (text == "*") return std::pair(field.lowest, field.highest);
  const auto [from, to] = SplitOnce(text, '-');
  ASSIGN_OR_RETURN(const int first, ReadCronValue(from, field));
  if (!to) return std::pair(first, has_step ? field.highest : first);
  ASSIGN_OR_RETURN(const int last, ReadCronValue(*to, field));
  // Sunday is both 0 and 7, so "fri-sun" is in order.
  if (field.highest == 7 && last == 0 && first > 0) return std::pair(first, 7);
  if (first <= last) return std::pair(first, last);
  return Invalid("the range {} runs backwards; write {}-{},{}-{}", Quoted(text), first,
                 field.highest, field.lowest, last);
}

Result<std::bitset<60>> ReadCronField(std::string_view text, const CronField& field) {
  std::bitset<60> values;
  for (const std::string_view item : Split(text, ',')) {
    const auto [span, step_text] = SplitOnce(item, '/');
    ASSIGN_OR_RETURN(const auto range, ReadCronRange(span, step_text.has_value(), field));
    const int step = ParseInteger<int>(step_text.value_or("1")).value_or(0);
    const int longest = field.highest - field.lowest + 1;
    if (step < 1 || step > longest)
      return Invalid("the step of {} is not a number from 1 to {}", Quoted(item), longest);
    for (int value = range.first; value <= range.second; value += step) values.set(value);
  }
  return values;
}

std::string DescribeClockChange(absl::CivilMinute named, bool skips, absl::CivilSecond jumps_to) {
  const std::string what =
      fmt::format("daylight saving {} {:02}:{:02} on {}", skips ? "skips" : "repeats", named.hour(),
                  named.minute(), absl::FormatCivilTime(absl::CivilDay(named)));
  if (!skips) return what + "; on such days the schedule fires once, the first time round";
  return fmt::format("{}; on such days the schedule fires once, at {:02}:{:02}", what,
                     jumps_to.hour(), jumps_to.minute());
}

}  // namespace

bool Cron::NamesZone(std::string_view text) {
  return Trim(text).starts_with("CRON_TZ=") || Trim(text).starts_with("TZ=");
}

std::string Cron::InZone(std::string_view line, std::string_view zone_name) {
  return fmt::format("CRON_TZ={} {}", zone_name, line);
}

Result<Cron> Cron::Parse(std::string_view text) {
  if (text.size() > kLongestCronLine)
    return Invalid("it is longer than the limit of {} bytes", kLongestCronLine);
  Cron cron;
  std::vector<std::string_view> words = SplitAtBlanks(Trim(text));
  if (NamesZone(text)) {
    cron.zone_name_ = SplitOnce(words[0], '=').after.value_or("");
    ASSIGN_OR_RETURN(cron.zone_, LoadNamedZone(cron.zone_name_));
    words.erase(words.begin());
  }
  cron.line_ = fmt::to_string(fmt::join(words, " "));
  ASSIGN_OR_RETURN(const auto fields, ExpandCronWord(std::move(words)));
  RETURN_IF_ERROR(cron.ReadFields(fields));
  if (cron.FirstDayFrom(absl::CivilDay(2000, 1, 1))) return cron;
  return Invalid("{} never fires, because month {} has no day {}", Quoted(cron.line_), fields[3],
                 fields[2]);
}

Status Cron::ReadFields(const std::vector<std::string_view>& fields) {
  if (fields.size() != kCronFields.size()) {
    return Invalid(
        "{} has {}, but a cron line has 5: minute, hour, day of the month, month and day of the "
        "week; write one in quotes, such as '30 2 * * mon-fri', or @daily",
        Quoted(line_), Plural(std::ssize(fields), "field"));
  }
  const std::array targets = {&minutes_, &hours_, &days_, &months_, &weekdays_};
  for (size_t at = 0; at < fields.size(); ++at) {
    const Result<Values> values = ReadCronField(fields[at], kCronFields.at(at));
    RETURN_IF_ERROR(Within(kCronFields.at(at).what, values.status()));
    *targets.at(at) = *values;
  }
  if (weekdays_[7]) weekdays_.set(0);
  either_day_suffices_ = !fields[2].starts_with('*') && !fields[4].starts_with('*');
  return Ok();
}

bool Cron::NamesDay(absl::CivilDay day) const {
  if (!months_[day.month()]) return false;
  // Abseil counts from Monday.
  const bool by_weekday = weekdays_[(static_cast<int>(absl::GetWeekday(day)) + 1) % 7];
  return either_day_suffices_ ? days_[day.day()] || by_weekday : days_[day.day()] && by_weekday;
}

std::optional<absl::CivilDay> Cron::FirstDayFrom(absl::CivilDay day) const {
  for (const absl::CivilDay end = day + kCronDaysAhead; day < end; ++day) {
    if (NamesDay(day)) return day;
  }
  return std::nullopt;
}

std::optional<absl::CivilMinute> Cron::FirstMinuteIn(absl::CivilMinute from,
                                                     absl::CivilMinute to) const {
  for (; from < to; ++from) {
    if (minutes_[from.minute()] && hours_[from.hour()] && NamesDay(absl::CivilDay(from)))
      return from;
  }
  return std::nullopt;
}

absl::Time Cron::FirstOn(absl::CivilDay day, absl::Time after) const {
  absl::Time first = absl::InfiniteFuture();
  const auto consider = [&](absl::Time time) {
    if (time > after) first = std::min(first, time);
  };
  // The whole day is searched, because the times of a repeated hour are not in order.
  const absl::CivilMinute end(day + 1);
  for (auto minute = FirstMinuteIn(absl::CivilMinute(day), end); minute;
       minute = FirstMinuteIn(*minute + 1, end)) {
    const absl::TimeZone::TimeInfo found = zone_.At(absl::CivilSecond(*minute));
    if (found.kind == absl::TimeZone::TimeInfo::SKIPPED) {
      if (!NamesEveryHour()) consider(found.trans);
      continue;
    }
    consider(found.pre);
    if (NamesEveryHour()) consider(found.post);
  }
  return first;
}

Time Cron::NextAfter(Time time) const {
  const absl::Time after = absl::FromUnixMicros(Micros(time));
  for (absl::CivilDay day = absl::ToCivilDay(after, zone_);; ++day) {
    // Parse has refused the lines that name no day.
    day = FirstDayFrom(day).value_or(day);
    const absl::Time first = FirstOn(day, after);
    if (first != absl::InfiniteFuture()) return FromMicros(absl::ToUnixMicros(first));
  }
}

std::vector<std::string> Cron::DaylightSavingNotes(Time now) const {
  std::vector<std::string> notes;
  if (NamesEveryHour()) return notes;
  absl::Time time = absl::FromUnixMicros(Micros(now));
  std::optional<bool> noted_skip;
  absl::TimeZone::CivilTransition change;
  for (int left = kClockChangesInTwoYears;
       left > 0 && notes.size() < 2 && zone_.NextTransition(time, &change); --left) {
    time = zone_.At(change.to).trans;
    const bool skips = change.from < change.to;
    const auto named = FirstMinuteIn(absl::CivilMinute(std::min(change.from, change.to)),
                                     absl::CivilMinute(std::max(change.from, change.to)));
    if (!named || noted_skip == skips) continue;
    noted_skip = skips;
    notes.push_back(DescribeClockChange(*named, skips, change.to));
  }
  return notes;
}

}  // namespace berth
