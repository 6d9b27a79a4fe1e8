#include "views/watch/job_counter.h"

#include "views/queries/describe_jobs.h"
#include "views/queries/job_scan.h"
#include "views/queries/latest_retries.h"
#include "views/watch/job_events.h"

namespace berth {

Result<JobCounter> JobCounter::Start(const Selector& selector,
                                     const std::shared_ptr<const View>& view,
                                     const History& history, bool with_history) {
  JobCounter counter(selector, view->state.sequence);
  std::vector<IdSpan> selected;
  std::vector<uint64_t> without_success;
  JobScan scan(view, history, selector, with_history ? selector.spans() : std::vector<IdSpan>());
  RETURN_IF_ERROR(scan.ForEach([&](const Job& job) {
    counter.CountRecord(job, 1);
    if (!job.IsSettled()) counter.unsettled_ += job.count;
    if (selector.IsStateDependent()) selected.push_back({job.id(), job.range().last()});
    if (HasEnded(job.state) && job.state != v1::JOB_STATE_SUCCEEDED)
      without_success.push_back(job.id().number);
  }));
  if (selector.IsStateDependent()) counter.selector_ = selector.RestrictedTo(std::move(selected));
  if (with_history) RETURN_IF_ERROR(counter.CountRetries(without_success, view, history));
  return counter;
}

void JobCounter::CountRecord(const Job& job, int64_t sign) {
  Count(job.state, sign * job.count, counts_);
  if (job.IsUnneeded()) unneeded_ += sign * job.count;
}

Status JobCounter::CountRetries(const std::vector<uint64_t>& numbers,
                                const std::shared_ptr<const View>& view, const History& history) {
  ASSIGN_OR_RETURN(const RetryReplacements found,
                   FindLatestRetries(numbers, selector_, view, history));
  has_retries_ = !found.retried.empty();
  for (const Job& job : found.retried) CountRecord(job, -1);
  std::vector<IdSpan> unsettled;
  for (const Job& job : found.retries) {
    CountRecord(job, 1);
    if (job.IsSettled()) continue;
    unsettled_ += job.count;
    unsettled.push_back({job.id(), job.range().last()});
    // A retry is in its original's job set, so only a topic of submission numbers must be widened.
    if (!topic_.numbers.empty() && topic_.numbers.back() != job.id().number)
      topic_.numbers.push_back(job.id().number);
  }
  if (!unsettled.empty()) retries_ = selector_.RestrictedTo(std::move(unsettled));
  return Ok();
}

void JobCounter::Apply(const Row& row) {
  if (row.sequence <= sequence_) return;
  const auto count = [&](const JobChange& change) {
    const int64_t jobs = change.members.count;
    if (change.joins <= 0) Count(change.subject.before(), -jobs, counts_);
    if (change.joins >= 0) Count(change.subject.after(), jobs, counts_);
    if (change.event.cancelled().unneeded()) unneeded_ += jobs;
    unsettled_ += change.joins * jobs;
    if (change.subject.settled()) unsettled_ -= jobs;
    return true;
  };
  ForEachChange(row, selector_, {}, count);
  if (retries_) ForEachChange(row, *retries_, {}, count);
}

}  // namespace berth
