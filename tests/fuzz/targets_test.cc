#include "targets.h"

#include "base/testing.h"

namespace berth::fuzz {
namespace {

// A seed that is refused is of little use: the fuzzer would hardly get past the first check.
TEST(FuzzTargets, AcceptTheirSeeds) {
  for (const Target& target : AllTargets()) {
    EXPECT_FALSE(target.seeds.empty()) << target.name;
    for (const std::string& seed : target.seeds)
      EXPECT_EQ(ErrorOf(target.parse(seed)), "(no error)") << target.name << ": " << seed;
  }
}

}  // namespace
}  // namespace berth::fuzz
