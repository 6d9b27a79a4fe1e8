#include "text/dates.h"

#include "base/testing.h"

namespace berth {
namespace {

using namespace std::chrono_literals;

// A Wednesday.
Time Noon() { return ParsePastPeriod("2026-03-18 12:00", Time()).value().begin; }

std::string Past(std::string_view text) {
  const Result<Period> period = ParsePastPeriod(text, Noon());
  if (!period.ok()) return ErrorOf(period);
  if (period->begin == period->end) return FormatTime(period->begin);
  return FormatTime(period->begin).substr(0, 10) + " to " + FormatTime(period->end).substr(0, 10);
}

TEST(Dates, ADayCanBeWrittenManyWays) {
  for (const char* text :
       {"2026-03-14", "2026/3/14", "20260314", "14.3.2026", "14.03.26", "14/3/2026", "3/14/2026",
        "3/14", "14 March 2026", "March 14, 2026", "mar 14th", "14-Mar-26", "Sat, 14 Mar 2026",
        "saturday", " 14th of March "})
    EXPECT_EQ(Past(text), "2026-03-14 to 2026-03-15") << text;
}

TEST(Dates, WordsAndWholeMonths) {
  EXPECT_EQ(Past("yesterday"), "2026-03-17 to 2026-03-18");
  EXPECT_EQ(Past("Wednesday"), "2026-03-18 to 2026-03-19");
  EXPECT_EQ(Past("last wednesday"), "2026-03-11 to 2026-03-12");
  for (const char* text : {"2026-02", "2/2026", "feb", "February 2026", "last month"})
    EXPECT_EQ(Past(text), "2026-02-01 to 2026-03-01") << text;
  EXPECT_EQ(Past("April"), "2025-04-01 to 2025-05-01");
  EXPECT_EQ(Past("24 Dec"), "2025-12-24 to 2025-12-25");
  EXPECT_EQ(Past("2025"), "2025-01-01 to 2026-01-01");
  EXPECT_EQ(Past("last year"), Past("2025"));
  EXPECT_EQ(Past("last march"), "2025-03-01 to 2025-04-01");
  EXPECT_EQ(Past("last week"), "2026-03-09 to 2026-03-16");
  EXPECT_EQ(Past("3 months ago"), "2025-12-18 12:00:00");
  EXPECT_EQ(Past("noon"), "2026-03-18 12:00:00");
  EXPECT_EQ(Past("next monday"), "'next monday' is in the future");
}

TEST(Dates, AnEndCountsFromItsStartAndIsInItsZone) {
  const auto length = [](std::string_view start_text, std::string_view text) {
    const Time start = ParseFutureTime(start_text, Noon()).value();
    return ParseEndPeriod(text, start_text, start, Noon()).value().begin - start;
  };
  EXPECT_EQ(length("friday 18:00", "22:00"), 4h);
  EXPECT_EQ(length("friday 18:00", "6:00"), 12h);
  EXPECT_EQ(length("tuesday 8:00", "thursday 8:00"), 48h);
  EXPECT_EQ(length("tomorrow 9:00", "tomorrow 17:00"), 8h);
  EXPECT_EQ(length("next monday 9:00", "next monday 17:00"), 8h);
  EXPECT_EQ(length("2h", "in 3h"), 1h);
  EXPECT_EQ(length("friday 18:00 +09:00", "22:00"), 4h);
  EXPECT_EQ(length("2026-03-20T18:00:00-08:00", "2026-03-20 22:00"), 4h);
  EXPECT_EQ(length("friday 18:00 +09:00", "22:00 UTC"), 13h);
}

TEST(Dates, AShorterMonthEndsOnItsLastDay) {
  const auto at = [](std::string_view text) { return ParsePastPeriod(text, Time())->begin; };
  EXPECT_EQ(ParsePastPeriod("1 month ago", at("2026-12-31 9:00"))->begin, at("2026-11-30 9:00"));
  EXPECT_EQ(ParsePastPeriod("1 year ago", at("2028-02-29 9:00"))->begin, at("2027-02-28 9:00"));
  EXPECT_EQ(ParseFutureTime("in 1 month", at("2026-01-31 9:00")).value(), at("2026-02-28 9:00"));
}

TEST(Dates, Moments) {
  for (const char* text : {"2026-03-17 14:00", "2026-03-17T14:00:00", "yesterday 2pm", "14:00",
                           "17 March at 2:00 PM", "22h", "22 hrs ago", "0-22:00:00"})
    EXPECT_EQ(Past(text), "2026-03-17 14:00:00") << text;
  EXPECT_EQ(ParsePastPeriod("1970-01-02T01:00:00+01:00", Noon())->begin, FromMicros(0) + 24h);
  EXPECT_EQ(ParseFutureTime("in 2 hours", Noon()).value(), Noon() + 2h);
  EXPECT_EQ(FormatTime(ParseFutureTime("9am", Noon()).value()), "2026-03-19 09:00:00");
  EXPECT_EQ(FormatTime(ParseFutureTime("friday 18:00", Noon()).value()), "2026-03-20 18:00:00");
  EXPECT_ERROR(ParseFutureTime("2026-03-01", Noon()), "is in the past");
  EXPECT_ERROR(ParseFutureTime("2 hours ago", Noon()), "is in the past");
  EXPECT_EQ(ParsePastPeriod("Fri Jan  2 00:00:00 UTC 1970", Noon())->begin, FromMicros(0) + 24h);
}

TEST(Dates, ATimeZoneMayFollow) {
  for (const char* text :
       {"2026-07-01 09:00 Europe/Berlin", "1 July 9am Europe/Berlin", "2026-07-01 7:00 utc",
        "2026-07-01T07:00Z", "2026-07-01T09:00+02:00", "2026-06-30 23:00 -0800"})
    EXPECT_EQ(FormatRfc3339(ParseFutureTime(text, Noon()).value()), "2026-07-01T07:00:00Z") << text;
  EXPECT_ERROR(ParseFutureTime("9:00 Europe/Berln", Noon()), "is not a known time zone");
  EXPECT_ERROR(ParseFutureTime("9:00 Europe/../UTC", Noon()), "is not a time");
}

TEST(Dates, AnAbbreviatedZoneIsNamedInTheError) {
  EXPECT_ERROR(ParseFutureTime("22:00 CEST", Noon()), "'CEST' is not a known time zone");
  EXPECT_EQ(FormatTime(ParseFutureTime("1st Oct at 9am", Noon()).value()), "2026-10-01 09:00:00");
}

TEST(Dates, AWeekdayWhoseTimeHasPassedIsInTheNextWeek) {
  EXPECT_EQ(FormatTime(ParseFutureTime("wednesday 9am", Noon()).value()), "2026-03-25 09:00:00");
  EXPECT_EQ(FormatTime(ParseFutureTime("wednesday 2pm", Noon()).value()), "2026-03-18 14:00:00");
}

TEST(Dates, APlanCannotNameATimeThatDaylightSavingSkipsOrRepeats) {
  EXPECT_ERROR(ParseFutureTime("2026-03-29 2:30 Europe/Berlin", Noon()),
               "does not exist, because daylight saving moves the clocks forward to 03:00");
  EXPECT_ERROR(ParseFutureTime("2026-10-25 2:30 Europe/Berlin", Noon()),
               "write 2026-10-25T02:30:00+02:00 or 2026-10-25T02:30:00+01:00");
  ASSERT_OK(ParsePastPeriod("2025-10-26 2:30 Europe/Berlin", Noon()));
}

TEST(Dates, AnAmbiguousOneNamesTheChoices) {
  EXPECT_EQ(Past("3/4/2026"), "'3/4/2026' is ambiguous; write 2026-04-03 or 2026-03-04");
  EXPECT_EQ(Past("01-02-03"),
            "'01-02-03' is ambiguous; write 2003-02-01 or 2003-01-02 or 2001-02-03");
  EXPECT_THAT(Past("1:30:00"),
              testing::HasSubstr("1h30m for a length of time, or 'today 1:30:00'"));
  EXPECT_EQ(Past("3/3/2026"), "2026-03-03 to 2026-03-04");
  for (const char* text : {"", "soon", "March 14:00", "2026-02-30", "90", "25:00", "1 2 3 4",
                           "123456789012345", "last"})
    EXPECT_THAT(Past(text), testing::HasSubstr("is not a time")) << text;
}

TEST(Dates, SplitsAtLocalMidnights) {
  const std::vector<Time> days = SplitByCalendar(Noon(), Noon() + 30h, CalendarUnit::kDay, 10);
  ASSERT_EQ(days.size(), 3);
  EXPECT_EQ(FormatTime(days[1]), "2026-03-19 00:00:00");
  EXPECT_EQ(SplitByCalendar(Noon(), Noon() + 30h, CalendarUnit::kMonth, 10).size(), 2);
}

}  // namespace
}  // namespace berth
