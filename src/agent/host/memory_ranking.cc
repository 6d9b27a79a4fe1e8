#include "agent/host/memory_ranking.h"

#include <algorithm>
#include <thread>

namespace berth {
namespace {

// The assumed top speed at which one CPU touches new pages.
constexpr int64_t kBytesPerCpuMicrosecond = 3000;
constexpr unsigned kMostFillingCpus = 16;
constexpr Duration kShortestRankingPause = std::chrono::milliseconds(10);
constexpr Duration kLongestRankingPause = std::chrono::seconds(2);
constexpr int64_t kNoticeableGrowth = 1 * kMiB;

}  // namespace

MemoryRanking::MemoryRanking() : usual_score_(ReadFile("/proc/self/oom_score_adj").value_or("0")) {}

Duration MemoryRanking::Rank(std::span<MemoryUser* const> users) const {
  const int64_t headroom = gauge_.Headroom();
  std::vector<bool> could_be_over;
  for (MemoryUser* user : users) {
    const int64_t used = user->enclosure->TakeSample().unreclaimable_bytes;
    could_be_over.push_back(used > std::exchange(user->used_bytes, used) + kNoticeableGrowth &&
                            used + headroom > user->reserved_bytes);
  }
  const auto is_over = [](const MemoryUser* user) {
    return user->used_bytes > user->reserved_bytes;
  };
  const bool any_is_over = std::ranges::any_of(users, is_over);
  for (size_t at = 0; at < users.size(); ++at) {
    MemoryUser& user = *users[at];
    const bool first = any_is_over ? is_over(&user) : could_be_over[at];
    if (std::exchange(user.is_killed_first, first) == first) continue;
    // Twice, to catch processes that were forked during the first round.
    for (int round = 0; round < 2; ++round) {
      for (const pid_t pid : user.enclosure->Processes()) {
        WriteFile(fmt::format("/proc/{}/oom_score_adj", pid), first ? "1000" : usual_score_)
            .IgnoreError();
      }
    }
  }
  const int64_t cpus = std::clamp(std::thread::hardware_concurrency(), 1U, kMostFillingCpus);
  return std::clamp(Duration(headroom / (cpus * kBytesPerCpuMicrosecond)), kShortestRankingPause,
                    kLongestRankingPause);
}

}  // namespace berth
