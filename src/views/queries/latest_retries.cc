#include "views/queries/latest_retries.h"

#include <algorithm>

#include "views/queries/job_scan.h"

namespace berth {
namespace {

// The records of one submission, in order.
using Records = std::vector<Job>;

bool HasIndex(const Records& records, uint32_t index) {
  const auto after = std::ranges::upper_bound(records, index, {}, &Job::index);
  return after != records.begin() &&
         std::prev(after)->range().Contains({records.front().id().number, index});
}

// Returns the members whose index satisfies `is_wanted`. Neighbours within a record stay together.
template <class IsWanted>
Records MembersIf(const Records& records, IsWanted is_wanted) {
  Records wanted;
  for (const Job& job : records) {
    for (uint32_t at = 0; at < job.count; ++at) {
      JobRange part{job.id().number, job.range().At(at).index, 0, job.step};
      for (; at < job.count && is_wanted(job.range().At(at).index); ++at) ++part.count;
      if (part.count > 0) wanted.push_back(job.Narrowed(part));
    }
  }
  return wanted;
}

// Maps each retry of a submission numbered `first` or higher to the submission that it repeats.
Result<std::map<uint64_t, uint64_t>> RetriesFrom(uint64_t first, const State& state,
                                                 const History& history) {
  ASSIGN_OR_RETURN(auto originals, history.FindRetries(first, INT64_MAX));
  state.jobs.Scan({first, 0}, [&](const Job& job) {
    if (job.shared().retry_of >= first) originals.emplace(job.id().number, job.shared().retry_of);
    return true;
  });
  return originals;
}

}  // namespace

Result<RetryReplacements> FindLatestRetries(std::span<const uint64_t> numbers,
                                            const Selector& selector,
                                            const std::shared_ptr<const View>& view,
                                            const History& history) {
  RetryReplacements found;
  if (numbers.empty()) return found;
  const auto visible = [&](uint64_t number) -> Result<Records> {
    const Selector one = selector.RestrictedTo({IdSpan::OfSubmission(number)});
    Records records;
    RETURN_IF_ERROR(JobScan(view, history, one, one.spans()).ForEach([&](const Job& job) {
      records.push_back(job);
    }));
    return records;
  };
  const auto selected = [&](const Records& records) {
    Records parts;
    for (const Job& job : records) {
      if (!selector.Matches(job)) continue;
      selector.ForEachPart(job.range(),
                           [&](JobRange part) { parts.push_back(job.Narrowed(part)); });
    }
    return parts;
  };

  // By submission number: the jobs that match `selector`, and the retries of those, direct or not.
  std::map<uint64_t, Records> counted;
  // A retry has a higher number than its original, so one ascending pass follows every chain.
  ASSIGN_OR_RETURN(const auto originals, RetriesFrom(numbers.front(), view->state, history));
  for (const auto& [retry, original] : originals) {
    if (!counted.contains(original)) {
      if (!std::ranges::binary_search(numbers, original)) continue;
      ASSIGN_OR_RETURN(const Records all, visible(original));
      counted[original] = selected(all);
    }
    const Records& before = counted[original];
    ASSIGN_OR_RETURN(const Records again, visible(retry));
    const Records own = selected(again);
    std::ranges::move(MembersIf(before, [&](uint32_t index) { return HasIndex(again, index); }),
                      std::back_inserter(found.retried));
    counted[retry] = MembersIf(
        again, [&](uint32_t index) { return HasIndex(before, index) || HasIndex(own, index); });
    if (!counted[retry].empty()) found.latest = retry;
    std::ranges::move(
        MembersIf(counted[retry], [&](uint32_t index) { return !HasIndex(own, index); }),
        std::back_inserter(found.retries));
  }
  return found;
}

}  // namespace berth
