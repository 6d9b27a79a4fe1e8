#include "base/ids.h"

#include <gtest/gtest.h>

#include "base/strings.h"

namespace berth {
namespace {

TEST(Ids, AUlidHoldsTheTimeTheNumberAndTheIndex) {
  // The time of the example in the ULID specification.
  const std::string ulid = Ulid({4812, 17}, FromMicros(1'469'918'176'385'999));
  EXPECT_EQ(ulid.substr(0, 10), "01aryz6s41");
  for (const std::string& written : {ulid, Upper(ulid)}) {
    const ParsedJobId id = ParseJobId(written).value();
    EXPECT_EQ(id.number, 4812U);
    EXPECT_EQ(id.index, 17U);
    EXPECT_EQ(id.submit_time_ms, 1'469'918'176'385);
  }
}

TEST(Ids, AShortIdWithoutAnIndexMeansEveryMember) {
  EXPECT_EQ(ParseJobId("4812")->index, std::nullopt);
  EXPECT_EQ(ParseJobId("4812_0")->index, 0U);
  for (const char* bad : {"", "-1", "12_", "_3", "1_2_3", "1.5", "job", "99999999999999999999"}) {
    EXPECT_FALSE(ParseJobId(bad).ok()) << bad;
  }
}

TEST(Ids, ARangeIsCutAtItsOwnMembers) {
  const JobRange range{.number = 1, .index = 10, .count = 5, .step = 3};  // 10, 13, ... 22.
  EXPECT_EQ(range.Between(11, 20), (JobRange{1, 13, 3, 3}));
  EXPECT_EQ(range.Between(0, UINT32_MAX), range);
  EXPECT_EQ(range.Between(14, 15), std::nullopt);
  EXPECT_EQ(range.Between(23, UINT32_MAX), std::nullopt);
  EXPECT_TRUE(range.Contains({1, 22}));
  EXPECT_FALSE(range.Contains({1, 21}));
}

}  // namespace
}  // namespace berth
