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

}  // namespace
}  // namespace berth
