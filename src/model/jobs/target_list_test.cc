#include "model/jobs/target_list.h"

#include "base/testing.h"

namespace berth {
namespace {

TEST(TargetList, GivesBackItsNumbers) {
  const std::vector<std::vector<uint64_t>> lists = {
      {1}, {1, 2}, {1, 2, 3, 4}, {5, 6, 7, 9, 11, 13, 14, 1000, uint64_t{1} << 40}};
  for (const std::vector<uint64_t>& numbers : lists)
    EXPECT_EQ(TargetList(TargetList::Pack(numbers)).Numbers(), numbers);
}

TEST(TargetList, EvenlySpacedNumbersTakeAFewBytes) {
  std::vector<uint64_t> numbers(1000);
  for (uint64_t at = 0; at < numbers.size(); ++at) numbers[at] = 1'000'000 + 5 * at;
  EXPECT_LE(TargetList::Pack(numbers).size(), 10U);
}

}  // namespace
}  // namespace berth
