#include "agent/host/run/oom_ranking.h"

#include <algorithm>
#include <thread>

namespace berth {
namespace {

// The assumed top speed at which one CPU touches new pages.
constexpr int64_t kBytesPerCpuMicrosecond = 3000;
constexpr unsigned kMaxAllocatingCpus = 16;
constexpr Duration kMinRankingInterval = std::chrono::milliseconds(10);
constexpr Duration kMaxRankingInterval = std::chrono::seconds(2);
constexpr int64_t kNoticeableGrowth = 1 * kMiB;

}  // namespace

OomRanking::OomRanking() : usual_score_(ReadFile("/proc/self/oom_score_adj").value_or("0")) {}

Duration OomRanking::Rank(std::span<OomCandidate* const> candidates) const {
  const int64_t headroom = gauge_.Headroom();
  std::vector<bool> could_be_over;
  for (OomCandidate* candidate : candidates) {
    const int64_t used = candidate->tracker->TakeSample().unreclaimable_bytes;
    could_be_over.push_back(used > std::exchange(candidate->used_bytes, used) + kNoticeableGrowth &&
                            used + headroom > candidate->reserved_bytes);
  }
  const auto is_over = [](const OomCandidate* candidate) {
    return candidate->used_bytes > candidate->reserved_bytes;
  };
  const bool any_is_over = std::ranges::any_of(candidates, is_over);
  for (size_t at = 0; at < candidates.size(); ++at) {
    OomCandidate& candidate = *candidates[at];
    const bool first = any_is_over ? is_over(&candidate) : could_be_over[at];
    if (std::exchange(candidate.is_killed_first, first) == first) continue;
    // Twice, to catch processes that were forked during the first round.
    for (int round = 0; round < 2; ++round) {
      for (const pid_t pid : candidate.tracker->Processes()) {
        WriteFile(fmt::format("/proc/{}/oom_score_adj", pid), first ? "1000" : usual_score_)
            .IgnoreError();
      }
    }
  }
  const int64_t cpus = std::clamp(std::thread::hardware_concurrency(), 1U, kMaxAllocatingCpus);
  return std::clamp(Duration(headroom / (cpus * kBytesPerCpuMicrosecond)), kMinRankingInterval,
                    kMaxRankingInterval);
}

}  // namespace berth
