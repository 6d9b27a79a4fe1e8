#include "views/tally.h"

#include "views/describe.h"
#include "views/job_events.h"
#include "views/job_scan.h"

namespace berth {

Result<Tally> Tally::Start(const Selector& selector, const std::shared_ptr<const View>& view,
                           const History& history, bool with_history) {
  Tally tally(selector, view->state.sequence);
  std::vector<IdSpan> unsettled;
  JobScan scan(view, history, selector, with_history ? selector.spans() : std::vector<IdSpan>());
  RETURN_IF_ERROR(scan.ForEach([&](const Job& job) {
    Count(job.state, job.count, tally.counts_);
    if (job.IsSettled()) return;
    tally.unsettled_ += job.count;
    if (selector.IsChangeable()) unsettled.push_back({job.id(), job.range().last()});
  }));
  if (selector.IsChangeable()) tally.selector_ = selector.Pinned(std::move(unsettled));
  return tally;
}

void Tally::Apply(const Row& row) {
  if (row.sequence <= sequence_) return;
  ForEachChange(row, selector_, {}, [&](const JobChange& change) {
    const int64_t jobs = change.members.count;
    if (change.joins <= 0) Count(change.subject.before(), -jobs, counts_);
    if (change.joins >= 0) Count(change.subject.after(), jobs, counts_);
    unsettled_ += change.joins * jobs;
    if (change.subject.settled()) unsettled_ -= jobs;
    return true;
  });
}

}  // namespace berth
