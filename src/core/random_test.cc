// Random commands and faults, with TestCluster checking the invariants after each.
#include <array>
#include <random>

#include "core/test_cluster.h"

namespace berth {
namespace {

class Scenario {
 public:
  explicit Scenario(uint32_t seed) : random_(seed) {
    cluster_.AddQueue("a", 1);
    cluster_.AddQueue("b", 3);
    cluster_.AddNode("x", {4000, 4 * kGiB, {{"licence", 1}}});
    cluster_.AddNode("y", {2000, 8 * kGiB});
  }

  void Act() {
    const std::string node = kNodes.at(Below(2));
    const uint32_t action = Below(20);
    if (action < 5) return Submit();
    if (action < 14) return Report(node);
    if (action < 16) return Cancel();
    if (action == 16) return cluster_.Disconnect(node);
    if (action == 17) return Reconnect(node);
    if (action == 18) return cluster_.Pass(std::chrono::minutes(Below(7)));
    cluster_.Restart();
    Reconnect(node);
  }

  // Once the faults stop, everything must run to its end.
  void Heal() {
    for (const char* node : kNodes) cluster_.Connect(node, {.runs = RunsOn(node)});
    for (bool any = true; std::exchange(any, false);) {
      for (const char* node : kNodes) {
        for (const RunId run : RunsOn(node)) {
          cluster_.ReportExit(node, run);
          any = true;
        }
      }
    }
    cluster_.view().state.jobs.ForEach([](const Job& job) { EXPECT_TRUE(job.IsSettled()); });
  }

  const std::string& log() const { return cluster_.log(); }

 private:
  static constexpr std::array kNodes = {"x", "y"};

  uint32_t Below(size_t limit) { return random_() % limit; }

  std::vector<RunId> RunsOn(const std::string& node) const {
    std::vector<RunId> runs;
    cluster_.view().state.jobs.ForEach([&](const Job& job) {
      const v1::Run* run = job.LiveRun();
      if (run != nullptr && run->node() == "hosts/" + node)
        runs.push_back({job.id(), run->number()});
    });
    return runs;
  }

  void Submit() {
    TestCluster::Work work{.queue = Below(2) == 0 ? "a" : "b",
                           .needs = {500 * (1 + Below(4)), Below(3) * kGiB},
                           .count = 1 + Below(4),
                           .priority = static_cast<int32_t>(Below(3)),
                           .no_requeue = Below(4) == 0};
    if (Below(5) == 0) work.needs.named = {{"licence", 1}};
    cluster_.Submit(work);
  }

  void Cancel() {
    cluster_.Cancel({Below(cluster_.view().state.next_number + 1), Below(3), 1 + Below(3)});
  }

  // Now and then about a run that is over, or that never was.
  void Report(const std::string& node) {
    const std::vector<RunId> runs = RunsOn(node);
    const RunId run = runs.empty() || Below(6) == 0 ? RunId{{Below(20), Below(3)}, Below(3)}
                                                    : runs[Below(runs.size())];
    if (Below(3) == 0) return cluster_.ReportStart(node, run);
    cluster_.ReportExit(node, run, static_cast<int>(Below(2)));
  }

  void Reconnect(const std::string& node) {
    std::vector<RunId> runs = RunsOn(node);
    std::erase_if(runs, [&](RunId /*run*/) { return Below(4) == 0; });
    cluster_.Connect(node, {.runs = runs, .journal_id = Below(3) == 0 ? "other" : "journal"});
  }

  std::mt19937 random_;
  TestCluster cluster_;
};

std::string Play(uint32_t seed) {
  SCOPED_TRACE(fmt::format("seed {}", seed));
  Scenario scenario(seed);
  for (int step = 0; step < 200 && !testing::Test::HasFailure(); ++step) scenario.Act();
  scenario.Heal();
  return scenario.log();
}

TEST(Random, InvariantsHoldAndEqualInputsGiveEqualEvents) {
  for (uint32_t seed = 1; seed <= 25; ++seed)
    EXPECT_TRUE(Play(seed) == Play(seed)) << "seed " << seed;
}

}  // namespace
}  // namespace berth
