#include "jobfile/start_options.h"

#include "base/testing.h"
#include "text/dates.h"

namespace berth {
namespace {

TEST(ParseBegin, ADayThatHasBegunMeansNowOnlyIfItCannotMeanALaterOne) {
  const Time thursday = ParsePastPeriod("2026-12-31 12:00", Time()).value().begin;
  for (const char* text : {"now", "today", "2026-12-31"})
    EXPECT_EQ(ParseBegin(text, thursday).value().time, Time()) << text;
  for (const char* text : {"thursday", "31 December"})
    EXPECT_ERROR(ParseBegin(text, thursday), "has already begun");
  EXPECT_EQ(FormatTime(ParseBegin("next thursday", thursday).value().time), "2027-01-07 00:00:00");
}

}  // namespace
}  // namespace berth
