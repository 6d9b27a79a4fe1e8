#include "base/time.h"

#include "base/testing.h"

namespace berth {
namespace {

using namespace std::chrono_literals;

TEST(Time, Durations) {
  for (const char* text : {"90m", "1h30m", "1.5h", "5400s", "1:30:00", "0-01:30:00"}) {
    EXPECT_EQ(ParseDuration(text).value(), 90min) << text;
  }
  EXPECT_EQ(ParseDuration("2-00:00:00").value(), 48h);
  EXPECT_EQ(ParseDuration("0.0001s").value(), 1ms);
  EXPECT_EQ(FormatDuration(52h + 5min), "2d4h");
}

TEST(Time, AmbiguousDurationsAreRefusedWithTheChoices) {
  EXPECT_ERROR(ParseDuration("90"), "write 90s, 90m or 90h");
  EXPECT_ERROR(ParseDuration("1:30"), "write 1h30m or 1m30s");
  EXPECT_ERROR(ParseDuration("-5m"), "is not a length of time");
  EXPECT_ERROR(ParseDuration("99999999d"), "more than 100 years");
}

TEST(Time, PastTimes) {
  const Time now = FromMicros(0) + 100h;
  EXPECT_EQ(ParsePastTime("2h", now).value(), now - 2h);
  EXPECT_EQ(ParsePastTime("1970-01-02T01:00:00+01:00", now).value(), FromMicros(0) + 24h);
  EXPECT_EQ(FormatTime(ParsePastTime("2026-03-01 14:00", now).value()), "2026-03-01 14:00:00");
  EXPECT_ERROR(ParsePastTime("01-02-03", now), "is not a time");
}

}  // namespace
}  // namespace berth
