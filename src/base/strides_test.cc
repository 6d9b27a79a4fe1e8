#include "base/strides.h"

#include <gtest/gtest.h>

#include <vector>

namespace berth {
namespace {

TEST(AnyInStrides, TriesEveryNumberOnceBeforeItGivesUp) {
  for (const size_t count : {0, 1, 63, 64, 65, 1000}) {
    std::vector<int> tries(count);
    EXPECT_FALSE(AnyInStrides(count, [&](size_t at) { return ++tries.at(at) == 0; }));
    EXPECT_EQ(tries, std::vector<int>(count, 1));
  }
}

TEST(AnyInStrides, SoonFindsWhatIsCommonAtTheEnd) {
  int tries = 0;
  EXPECT_TRUE(AnyInStrides(10'000, [&](size_t at) { return ++tries > 0 && at >= 9000; }));
  EXPECT_LE(tries, 64);
}

}  // namespace
}  // namespace berth
