#include "base/quantity.h"

#include "base/testing.h"

namespace berth {
namespace {

TEST(Quantity, KubernetesMeaningsAreExactAndRoundUp) {
  struct Case {
    const char* text;
    int decimals;
    int64_t want;
  };
  for (const Case& c : std::initializer_list<Case>{{"1G", 0, 1'000'000'000},
                                                   {"1Gi", 0, 1'073'741'824},
                                                   {"1.5Gi", 0, 1'610'612'736},
                                                   {"0.1Ki", 0, 103},
                                                   {"129e6", 0, 129'000'000},
                                                   {"1E+3", 0, 1000},
                                                   {"1k", 0, 1000},
                                                   {"128974848000m", 0, 128'974'848},
                                                   {"400m", 0, 1},
                                                   {"150m", 3, 150},
                                                   {"0.1", 3, 100},
                                                   {"1.1", 3, 1100},
                                                   {".5", 3, 500},
                                                   {"+2.", 3, 2000},
                                                   {"1e-3", 3, 1},
                                                   {"100u", 3, 1},
                                                   {"1e-999999", 3, 1},
                                                   {"-0", 3, 0}}) {
    EXPECT_EQ(ParseKubernetesQuantity(c.text, c.decimals).value_or(-1), c.want) << c.text;
  }
}

TEST(Quantity, KubernetesRefusals) {
  for (const char* bad : {"", "1K", "1ki", "1GB", "1 Gi", "1e", "1e1.5", "1.2.3", "0x10", "one"}) {
    EXPECT_ERROR(ParseKubernetesQuantity(bad, 0), "is not a Kubernetes quantity") << bad;
  }
  EXPECT_ERROR(ParseKubernetesQuantity("-1", 3), "negative");
  EXPECT_ERROR(ParseKubernetesQuantity("8Ei", 0), "too large");
  EXPECT_ERROR(ParseKubernetesQuantity("1e999999999", 0), "too large");
}

TEST(Quantity, OwnSizesAreBinary) {
  for (const char* text : {"4G", "4g", "4GB", "4Gi", "4GiB", "4 GB", "4096M"}) {
    EXPECT_EQ(ParseBytes(text).value_or(-1), 4 * kGiB) << text;
  }
  EXPECT_ERROR(ParseBytes("4"), "write 4M or 4G");
  EXPECT_ERROR(ParseBytes("512m"), "write 512M");
  EXPECT_ERROR(ParseBytes("-1G"), "negative");
}

TEST(Quantity, CpusAndCounts) {
  EXPECT_EQ(ParseCpus("0.5").value(), 500);
  EXPECT_EQ(ParseCpus("250m").value(), 250);
  EXPECT_EQ(ParseCount("2K").value(), 2048);
  EXPECT_ERROR(ParseCount("1.5"), "not a whole number");
  EXPECT_EQ(FormatCpus(150), "0.15");
  EXPECT_EQ(FormatBytes(1536 * kMiB), "1.5Gi");
}

}  // namespace
}  // namespace berth
