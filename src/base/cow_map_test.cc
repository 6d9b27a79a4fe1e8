#include "base/cow_map.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <map>

namespace berth {
namespace {

// A small fan-out gives deep trees with few keys.
using SmallMap = CowMap<int, int, 4>;
using Plain = std::map<int, int>;

void ExpectSame(const SmallMap& map, const Plain& plain, int probe) {
  RC_ASSERT(map.size() == plain.size());
  const auto above = plain.upper_bound(probe);
  const int* floor = map.Floor(probe);
  RC_ASSERT((floor == nullptr) == (above == plain.begin()));
  if (floor != nullptr) RC_ASSERT(*floor == std::prev(above)->second);
  RC_ASSERT((map.Find(probe) != nullptr) == plain.contains(probe));

  std::vector<int> scanned;
  map.Scan(probe, [&](int value) {
    scanned.push_back(value);
    return true;
  });
  std::vector<int> expected;
  for (auto at = plain.lower_bound(probe); at != plain.end(); ++at) expected.push_back(at->second);
  RC_ASSERT(scanned == expected);

  scanned.clear();
  map.ScanDown(probe, [&](int value) {
    scanned.push_back(value);
    return true;
  });
  expected.clear();
  for (auto at = plain.upper_bound(probe); at != plain.begin();) expected.push_back((--at)->second);
  RC_ASSERT(scanned == expected);
}

TEST(CowMap, BehavesLikeAMapAndLeavesItsCopiesAlone) {
  EXPECT_TRUE(rc::check([] {
    SmallMap map;
    Plain plain;
    std::vector<std::pair<SmallMap, Plain>> copies;
    for (int step = 0; step < 300; ++step) {
      const int key = *rc::gen::resize(100, rc::gen::inRange(0, 80));
      const int action = *rc::gen::resize(100, rc::gen::inRange(0, 10));
      if (action < 5) {
        map.Set(key, plain[key] = step);
      } else if (action < 8) {
        map.Erase(key);
        plain.erase(key);
      } else if (action == 8 && plain.contains(key)) {
        map.Mutable(key) = plain[key] = -step;
      } else {
        copies.emplace_back(map, plain);
      }
      ExpectSame(map, plain, key);
    }
    for (const auto& [copy, expected] : copies) ExpectSame(copy, expected, 0);
  }));
}

}  // namespace
}  // namespace berth
