#include "text/cron.h"

#include "base/testing.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The next three firings after `from`. All times are in UTC, and written as "2026-03-01T14:00".
std::vector<std::string> ThreeFirings(std::string_view line, const std::string& from) {
  const Cron cron = Cron::Parse(line).value();
  Time time = ParseRfc3339(from + ":00Z").value();
  std::vector<std::string> firings(3);
  for (std::string& firing : firings) {
    time = cron.NextAfter(time);
    firing = FormatRfc3339(time).substr(0, 16);
  }
  return firings;
}

TEST(Cron, ReadsNamesRangesStepsAndLists) {
  // 20 March 2026 is a Friday.
  EXPECT_THAT(ThreeFirings("10-50/30,55 9 * MAR mon-fri", "2026-03-20T09:10"),
              ElementsAre("2026-03-20T09:40", "2026-03-20T09:55", "2026-03-23T09:10"));
  EXPECT_THAT(ThreeFirings("0 0 * * sat-sun", "2026-03-20T09:10"),
              ElementsAre("2026-03-21T00:00", "2026-03-22T00:00", "2026-03-28T00:00"));
  EXPECT_EQ(ThreeFirings("@weekly", "2026-03-20T09:10"),
            ThreeFirings("0 0 * * 7", "2026-03-20T09:10"));
  EXPECT_THAT(ThreeFirings("0 0 29 2 *", "2092-03-01T00:00"),
              ElementsAre("2096-02-29T00:00", "2104-02-29T00:00", "2108-02-29T00:00"));
}

TEST(Cron, EitherFieldForDaysSufficesUnlessOneBeginsWithAStar) {
  EXPECT_THAT(ThreeFirings("0 0 1 * fri", "2026-03-21T00:00"),
              ElementsAre("2026-03-27T00:00", "2026-04-01T00:00", "2026-04-03T00:00"));
  EXPECT_THAT(ThreeFirings("0 0 */2 * fri", "2026-03-21T00:00"),
              ElementsAre("2026-03-27T00:00", "2026-04-03T00:00", "2026-04-17T00:00"));
}

TEST(Cron, AFixedTimeFiresOnceWhenTheClocksChange) {
  const char* line = "CRON_TZ=Europe/Berlin 30 2 * * *";
  EXPECT_THAT(ThreeFirings(line, "2026-03-28T00:00"),
              ElementsAre("2026-03-28T01:30", "2026-03-29T01:00", "2026-03-30T00:30"));
  EXPECT_THAT(ThreeFirings(line, "2026-10-24T00:00"),
              ElementsAre("2026-10-24T00:30", "2026-10-25T00:30", "2026-10-26T01:30"));
  EXPECT_THAT(Cron::Parse(line)->DaylightSavingNotes(ParseRfc3339("2026-01-01T00:00:00Z").value()),
              ElementsAre(HasSubstr("skips 02:30 on 2026-03-29"),
                          HasSubstr("repeats 02:30 on 2026-10-25")));
}

TEST(Cron, AnHourlyLineKeepsItsPaceWhenTheClocksChange) {
  const char* line = "TZ=Europe/Berlin 30 * * * *";
  EXPECT_THAT(ThreeFirings(line, "2026-03-29T00:00"),
              ElementsAre("2026-03-29T00:30", "2026-03-29T01:30", "2026-03-29T02:30"));
  EXPECT_THAT(ThreeFirings(line, "2026-10-25T00:00"),
              ElementsAre("2026-10-25T00:30", "2026-10-25T01:30", "2026-10-25T02:30"));
  EXPECT_THAT(Cron::Parse(line)->DaylightSavingNotes(Time()), testing::IsEmpty());
}

TEST(Cron, ABadLineIsRefusedWithItsCause) {
  EXPECT_ERROR(Cron::Parse("0 0 30 feb *"), "never fires, because month feb has no day 30");
  EXPECT_ERROR(Cron::Parse(""), "has 0 fields");
  EXPECT_ERROR(Cron::Parse("TZ=UTC 0 0 0 * * *"), "has 6 fields");
  EXPECT_ERROR(Cron::Parse("0 24 * * *"), "hour: '24' is not a number from 0 to 23");
  EXPECT_ERROR(Cron::Parse("0 22-2 * * *"), "write 22-23,0-2");
  EXPECT_ERROR(Cron::Parse("*/90 * * * *"), "the step of '*/90'");
  EXPECT_ERROR(Cron::Parse("1, * * * *"), "minute: ''");
  EXPECT_ERROR(Cron::Parse("@reboot"), "is not one of @hourly");
  for (const char* zone : {"", "Mars/Olympus", "localtime", "/etc/localtime", "Europe/../UTC"})
    EXPECT_ERROR(Cron::Parse(Cron::InZone("@daily", zone)), "is not a known time zone");
}

}  // namespace
}  // namespace berth
