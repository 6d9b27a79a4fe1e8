#include "scheduler/backlog/lane_index.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace berth::scheduler {
namespace {

FitVector Sized(uint32_t cpu, uint32_t memory) {
  FitVector vector;
  vector.Set(FitVector::kCpu, cpu);
  vector.Set(FitVector::kMemory, memory);
  return vector;
}

TEST(LaneIndex, FindsWhatAScanOfAllLanesFinds) {
  std::mt19937 random(1);
  LaneIndex index;
  std::map<JobOrderKey, LaneIndex::Entry> lanes;
  int found = 0;
  for (int step = 0; step < 6000; ++step) {
    const JobOrderKey key{.id = {random() % 3000}};
    if (const auto lane = lanes.find(key); lane == lanes.end()) {
      // Lanes that need more CPU need less memory, so that the skylines have to merge some.
      const uint32_t cpu = random() % 1000;
      const FitVector need = Sized(cpu, 1000 - cpu + random() % 50);
      index.Insert(lanes[key] = {need, key, {}, /*untried=*/random() % 500 == 0});
    } else {
      EXPECT_EQ(index.Erase(key), lane->second.untried);
      lanes.erase(lane);
    }

    Rooms rooms;
    const uint32_t cpu = random() % 1000;
    rooms.Add(Sized(cpu, 1000 - cpu + random() % 20));
    const auto expected = std::find_if(lanes.lower_bound(key), lanes.end(), [&](const auto& lane) {
      return lane.second.untried || rooms.Covers(lane.second.need);
    });
    const LaneIndex::Entry* entry = index.Find({key, false, rooms, FitVector::Unlimited()});
    ASSERT_EQ(entry != nullptr ? entry->key.id : JobId{UINT64_MAX},
              expected != lanes.end() ? expected->first.id : JobId{UINT64_MAX});
    found += entry != nullptr ? 1 : 0;
  }
  EXPECT_GT(found, 1000);
}

}  // namespace
}  // namespace berth::scheduler
