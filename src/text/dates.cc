#include "text/dates.h"

#include <absl/time/time.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/strings.h"
#include "text/time_zones.h"

namespace berth {
namespace {

constexpr std::array<std::string_view, 12> kMonths = {
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdays = {
    "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};

Time LocalTime(absl::CivilSecond civil, absl::TimeZone zone = absl::LocalTimeZone()) {
  return FromMicros(absl::ToUnixMicros(absl::FromCivil(civil, zone)));
}

absl::CivilSecond LocalCivil(Time time, absl::TimeZone zone = absl::LocalTimeZone()) {
  return absl::ToCivilSecond(absl::FromUnixMicros(Micros(time)), zone);
}

// The position, from 1, of the name that starts with `word`, which needs three letters or more. 0
// if there is none.
template <size_t kSize>
int FindName(const std::array<std::string_view, kSize>& names, std::string_view word) {
  const auto found = std::ranges::find_if(
      names, [&](std::string_view name) { return word.size() >= 3 && name.starts_with(word); });
  return found == names.end() ? 0 : static_cast<int>(found - names.begin()) + 1;
}

// Splits into runs of letters and runs of digits and colons: "1 Mar 2:30pm" gives "1", "mar",
// "2:30" and "pm".
std::vector<std::string> Tokenize(std::string_view text) {
  const auto kind = [](char c) {
    return std::isdigit(c) != 0 || c == ':' ? 1 : std::isalpha(c) != 0 ? 2 : 0;
  };
  std::vector<std::string> tokens;
  int last = 0;
  for (const char c : Lower(text)) {
    const int now = c < 0 ? 0 : kind(c);
    if (now != 0 && now != last) tokens.emplace_back();
    if (now != 0) tokens.back() += c;
    last = now;
  }
  return tokens;
}

bool IsUnit(std::string_view unit, std::string_view word) {
  if (word.size() > 2 && word.ends_with('s')) word.remove_suffix(1);
  return unit.starts_with(word) || (unit == "hour" && word == "hr") ||
         (unit == "year" && word == "yr");
}

// Reads a time relative to `now`: "3 days ago", "in 2 hours", "1h30m" or "2-00:00:00".
std::optional<Time> ReadRelative(std::string plain, Time now, int direction) {
  if (plain.ends_with(" ago")) plain.resize(plain.size() - 4);
  if (plain.starts_with("in ")) plain.erase(0, 3);
  const bool is_clock =
      plain.find(':') != std::string::npos && plain.find('-') == std::string::npos;
  if (const Result<Duration> length = ParseDuration(plain);
      length.ok() && !is_clock && plain != "0")
    return now + direction * *length;
  const std::vector<std::string> tokens = Tokenize(plain);
  const auto count = tokens.size() == 2 ? ParseInteger<int16_t>(tokens[0]) : std::nullopt;
  if (!count || !plain.starts_with(tokens[0])) return std::nullopt;
  const int64_t times = int64_t{direction} * *count;
  for (const auto& [unit, seconds] :
       {std::pair("second", 1), std::pair("minute", 60), std::pair("hour", 3600),
        std::pair("day", 86'400), std::pair("week", 604'800)}) {
    if (IsUnit(unit, tokens[1])) return now + std::chrono::seconds(times * seconds);
  }
  const int months = IsUnit("month", tokens[1]) ? 1 : IsUnit("year", tokens[1]) ? 12 : 0;
  if (months == 0) return std::nullopt;
  const absl::CivilSecond at = LocalCivil(now);
  const absl::CivilMonth month = absl::CivilMonth(at) + times * months;
  const int last_day = (absl::CivilDay(month + 1) - 1).day();
  return LocalTime(absl::CivilSecond(month.year(), month.month(), std::min(at.day(), last_day),
                                     at.hour(), at.minute(), at.second()));
}

// Reads a time that states its zone, as RFC 3339 and the output of `date` do.
std::optional<Time> ReadZoned(std::string_view text) {
  for (const char* format :
       {absl::RFC3339_full, "%Y-%m-%d %H:%M:%E*S%Ez", "%Y-%m-%d %H:%M:%E*S %z",
        "%Y-%m-%d %H:%M:%E*S UTC", "%Y-%m-%d %H:%M UTC", "%a %b %d %H:%M:%S UTC %Y"}) {
    absl::Time time;
    if (absl::ParseTime(format, std::string(text), &time, nullptr) && time > absl::UnixEpoch() &&
        time < absl::InfiniteFuture())
      return FromMicros(absl::ToUnixMicros(time));
  }
  return std::nullopt;
}

// Abbreviations are refused because they are ambiguous: CST is in both Chicago and Shanghai. Nearly
// all of them end in T.
Status CheckHasNoZoneAbbreviation(std::string_view text) {
  const std::vector<std::string> tokens = Tokenize(text);
  for (size_t at = 1; at < tokens.size(); ++at) {
    const std::string& word = tokens[at];
    const bool has_the_form = word.size() <= 4 && (word.ends_with('t') || word == "msk");
    constexpr std::array<std::string_view, 5> kOtherWords = {"t", "at", "st", "last", "next"};
    if (!has_the_form || std::ranges::count(kOtherWords, word) > 0 ||
        FindName(kMonths, word) != 0 || FindName(kWeekdays, word) != 0)
      continue;
    return Invalid("{} is not a known time zone; write one such as Europe/Berlin, UTC or +02:00",
                   Quoted(Upper(word)));
  }
  return Ok();
}

class DateReader {
 public:
  // `direction` is -1 for the past and 1 for the future.
  DateReader(const TextInZone& written, Time now, int direction)
      : text_(written.text),
        zone_(written.zone),
        now_(now),
        today_(LocalCivil(now, zone_)),
        direction_(direction) {}

  Result<Period> Read() {
    if (lowered_ == "now") return Period{now_, now_};
    const bool says_past = lowered_.starts_with("last ") || lowered_.ends_with(" ago");
    const bool says_future = lowered_.starts_with("next ") || lowered_.starts_with("in ");
    if (direction_ > 0 ? says_past : says_future)
      return Invalid("{} is in the {}", Quoted(text_), says_past ? "past" : "future");
    skips_current_ = lowered_.starts_with("last ") || lowered_.starts_with("next ");
    if (const std::optional<Time> moved = ReadRelative(lowered_, now_, direction_)) {
      const Time time = std::max(*moved, FromMicros(1));
      return Period{time, time, /*is_relative=*/true};
    }
    if (const Result<Duration> length = ParseDuration(lowered_); length.ok() && lowered_ != "0") {
      return Invalid("{} is ambiguous; write {} for a length of time, or 'today {}'", Quoted(text_),
                     FormatDuration(*length), text_);
    }
    if (const std::optional<Period> unit = ReadUnit()) return *unit;
    RETURN_IF_ERROR(CheckHasNoZoneAbbreviation(text_));
    if (!ClassifyTokens(Tokenize(text_)) || (month_ != 0 && numbers_.empty() && (clock_ || day_)))
      return NotATime();
    if (!clock_ && !day_ && numbers_.size() <= (month_ != 0 ? 1 : 2)) {
      if (const auto period = ReadMonthOrYear()) return *period;
    }
    ASSIGN_OR_RETURN(const absl::CivilDay day, ReadDay());
    if (!clock_) return Whole(day);
    return AtClock(day, *clock_);
  }

 private:
  template <class Civil>
  Period Whole(Civil civil) const {
    return {LocalTime(absl::CivilSecond(civil), zone_),
            LocalTime(absl::CivilSecond(civil + 1), zone_)};
  }

  Result<Period> AtClock(absl::CivilDay day, int seconds) const {
    const auto civil = [&] { return absl::CivilSecond(day) + seconds; };
    const auto at = [&] { return LocalTime(civil(), zone_); };
    const bool only_clock = !day_ && numbers_.empty();
    if (only_clock && (direction_ > 0 ? at() < now_ : at() > now_)) day += direction_;
    if (direction_ > 0 && names_weekday_ && numbers_.empty() && at() < now_) day += 7;
    // An hour's doubt does no harm in a search of the past, but does in a plan.
    if (direction_ > 0) RETURN_IF_ERROR(CheckHappensOnce(civil(), zone_));
    return Period{at(), at()};
  }

  Status NotATime() const {
    return Invalid("{} is not a time; write 90m, 2d, {}, 2026-03-01 or '2026-03-01 14:00'",
                   Quoted(text_), direction_ > 0 ? "tomorrow" : "yesterday");
  }

  // Reads "this week", "last month", "next year" and the like.
  std::optional<Period> ReadUnit() const {
    const auto [which, unit] = SplitOnce(lowered_, ' ');
    if (which != "this" && !skips_current_) return std::nullopt;
    const int step = skips_current_ ? direction_ : 0;
    if (unit == "month") return Whole(absl::CivilMonth(today_) + step);
    if (unit == "year") return Whole(absl::CivilYear(today_) + step);
    if (unit != "week") return std::nullopt;
    const absl::CivilDay monday =
        absl::PrevWeekday(today_ + 1, absl::Weekday::monday) + int64_t{7} * step;
    return Period{Whole(monday).begin, Whole(monday + 7).begin};
  }

  // `half` is "am", "pm", or empty for the 24-hour clock.
  bool ReadClock(std::string_view token, std::string_view half) {
    const std::vector<std::string_view> parts = Split(token, ':');
    std::array<int, 3> values{};
    for (size_t at = 0; at < std::min(parts.size(), values.size()); ++at)
      values[at] = ParseInteger<uint8_t>(parts[at]).value_or(UINT8_MAX);
    if (clock_ || parts.size() > 3 || values[0] > (half.empty() ? 23 : 12) || values[1] > 59 ||
        values[2] > 59)
      return false;
    if (!half.empty()) values[0] = values[0] % 12 + (half == "pm" ? 12 : 0);
    clock_ = (values[0] * 60 + values[1]) * 60 + values[2];
    return true;
  }

  bool ReadWord(const std::string& word) {
    constexpr std::array<std::string_view, 9> kFillers = {"st", "nd", "rd",   "th",  "of",
                                                          "at", "t",  "last", "next"};
    if (word == "noon" || word == "midnight") return ReadClock("12", word == "noon" ? "pm" : "am");
    if (const int month = FindName(kMonths, word)) return std::exchange(month_, month) == 0;
    if (const int weekday = FindName(kWeekdays, word)) {
      names_weekday_ = true;
      const auto wanted = static_cast<absl::Weekday>(weekday - 1);
      const absl::CivilDay from = today_ - (skips_current_ ? 0 : direction_);
      day_ = direction_ > 0 ? absl::NextWeekday(from, wanted) : absl::PrevWeekday(from, wanted);
      return true;
    }
    for (const auto& [name, days] :
         {std::pair("yesterday", -1), std::pair("today", 0), std::pair("tomorrow", 1)}) {
      if (word == name) day_ = today_ + days;
      if (word == name) return true;
    }
    return std::ranges::count(kFillers, word) > 0;
  }

  // Distributes the tokens over `numbers_`, `month_`, `day_` and `clock_`. False if they cannot
  // form a date.
  bool ClassifyTokens(const std::vector<std::string>& tokens) {
    for (size_t at = 0; at < tokens.size(); ++at) {
      const std::string& token = tokens[at];
      const bool has_half =
          at + 1 < tokens.size() && (tokens[at + 1] == "am" || tokens[at + 1] == "pm");
      if (has_half || token.find(':') != std::string::npos) {
        if (!ReadClock(token, has_half ? std::string_view(tokens[++at]) : "")) return false;
      } else if (std::isalpha(token[0]) != 0) {
        if (!ReadWord(token)) return false;
      } else if (token.size() == 8) {
        numbers_.insert(numbers_.end(), {token.substr(0, 4), token.substr(4, 2), token.substr(6)});
      } else {
        numbers_.push_back(token);
      }
    }
    return !tokens.empty() && numbers_.size() + (month_ != 0 ? 1 : 0) <= 3 &&
           std::ranges::all_of(numbers_,
                               [](const auto& one) { return one.size() <= 2 || one.size() == 4; });
  }

  std::optional<Period> ReadMonthOrYear() const {
    const auto year = std::ranges::find(numbers_, 4U, &std::string::size);
    if (numbers_.empty() && month_ != 0) {
      const bool other_year = direction_ * (today_.month() - month_) + (skips_current_ ? 1 : 0) > 0;
      return Whole(absl::CivilMonth(today_.year() + (other_year ? direction_ : 0), month_));
    }
    if (year == numbers_.end() || std::stoi(*year) < 1970) return std::nullopt;
    if (numbers_.size() == 1 && month_ == 0) return Whole(absl::CivilYear(std::stoi(*year)));
    const int month = month_ != 0 ? month_ : std::stoi(numbers_[year == numbers_.begin() ? 1 : 0]);
    if (month < 1 || month > 12) return std::nullopt;
    return Whole(absl::CivilMonth(std::stoi(*year), month));
  }

  // Reads `numbers_` in one order of year, month and day, such as "ymd" or "dm". Returns nullopt if
  // that gives no valid date.
  std::optional<absl::CivilDay> ReadAs(std::string_view order) const {
    if (order.size() != numbers_.size()) return std::nullopt;
    int64_t year = 0;
    int month = month_;
    int day = 0;
    for (size_t at = 0; at < order.size(); ++at) {
      const int number = std::stoi(numbers_[at]);
      if (order[at] == 'y') year = numbers_[at].size() == 4 ? number : 2000 + number;
      if (order[at] == 'm') month = number;
      if (order[at] == 'd') day = number;
    }
    if (order.find('y') == std::string_view::npos) {
      const absl::CivilDay this_year(today_.year(), month, day);
      year = today_.year() +
             ((direction_ > 0 ? this_year < today_ : this_year > today_) ? direction_ : 0);
    }
    const absl::CivilDay date(year, month, day);
    if (year < 1970 || date.month() != month || date.day() != day) return std::nullopt;
    return date;
  }

  Result<absl::CivilDay> ReadDay() const {
    if (numbers_.empty())
      return day_ || clock_ ? Result<absl::CivilDay>(day_.value_or(today_)) : NotATime();
    std::vector<std::string_view> orders = {"dm", "md", "dmy", "mdy"};
    // By convention, dates with dots have the day first, and a two-digit year comes first only in
    // dates with dashes.
    if (text_.find('.') != std::string_view::npos) orders = {"dm", "dmy"};
    if (numbers_[0].size() == 4 || text_.find('-') != std::string_view::npos)
      orders.emplace_back("ymd");
    if (month_ != 0) orders = {"d", numbers_[0].size() == 4 ? "yd" : "dy"};
    std::vector<std::string> readings;
    absl::CivilDay date;
    for (const std::string_view order : orders) {
      const std::optional<absl::CivilDay> one = ReadAs(order);
      if (!one || std::ranges::count(readings, absl::FormatCivilTime(*one)) > 0) continue;
      readings.push_back(absl::FormatCivilTime(date = *one));
    }
    if (readings.size() <= 1) return readings.empty() ? Result<absl::CivilDay>(NotATime()) : date;
    return Invalid("{} is ambiguous; write {}", Quoted(text_), fmt::join(readings, " or "));
  }

  std::string_view text_;
  std::string lowered_ = Lower(text_);
  absl::TimeZone zone_;
  Time now_;
  absl::CivilDay today_;
  int direction_;
  bool skips_current_ = false;  // The text starts with "last" or "next".
  bool names_weekday_ = false;
  std::vector<std::string> numbers_;
  int month_ = 0;
  std::optional<absl::CivilDay> day_;  // Set by a word such as "today" or "monday".
  std::optional<int> clock_;           // Seconds into the day.
};

bool HasWordThatCountsFromNow(std::string_view text) {
  constexpr std::array<std::string_view, 6> kWords = {"now",      "yesterday", "today",
                                                      "tomorrow", "this",      "next"};
  return std::ranges::any_of(Tokenize(text), [&](const std::string& word) {
    return std::ranges::count(kWords, word) > 0;
  });
}

Result<Period> ReadPeriod(std::string_view text, Time now, int direction) {
  if (const std::optional<Time> exact = ReadZoned(Trim(text))) return Period{*exact, *exact};
  ASSIGN_OR_RETURN(const TextInZone written, SplitOffTimeZone(text));
  return DateReader(written, now, direction).Read();
}

}  // namespace

Result<Period> ParsePastPeriod(std::string_view text, Time now) {
  return ReadPeriod(text, now, -1);
}

Result<Period> ParseFuturePeriod(std::string_view text, Time now) {
  return ReadPeriod(text, now, 1);
}

Result<Time> ParseFutureTime(std::string_view text, Time now) {
  ASSIGN_OR_RETURN(const Period period, ParseFuturePeriod(text, now));
  if (period.begin < now) return Invalid("{} is in the past", FormatTime(period.begin));
  return period.begin;
}

Result<Period> ParseEndPeriod(std::string_view text, std::string_view start_text, Time start,
                              Time now) {
  if (const std::optional<Time> exact = ReadZoned(Trim(text))) return Period{*exact, *exact};
  ASSIGN_OR_RETURN(TextInZone written, SplitOffTimeZone(text));
  ASSIGN_OR_RETURN(const TextInZone written_start, SplitOffTimeZone(start_text));
  if (written.text == Trim(text)) written.zone = written_start.zone;
  const bool is_from_now = HasWordThatCountsFromNow(written.text) ||
                           ReadRelative(Lower(written.text), now, 1).has_value();
  return DateReader(written, is_from_now ? now : std::max(start, now), 1).Read();
}

std::vector<Time> SplitByCalendar(Time from, Time to, CalendarUnit unit, size_t max) {
  std::vector<Time> bounds = {from};
  const absl::CivilSecond first = LocalCivil(from);
  for (int64_t step = 1; bounds.size() <= max; ++step) {
    const Time next = unit == CalendarUnit::kDay
                          ? LocalTime(absl::CivilSecond(absl::CivilDay(first) + step))
                          : LocalTime(absl::CivilSecond(absl::CivilMonth(first) + step));
    if (next >= to) break;
    if (next > bounds.back()) bounds.push_back(next);
  }
  bounds.push_back(to);
  return bounds;
}

}  // namespace berth
