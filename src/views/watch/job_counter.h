// Live counts of selected jobs, which tell a waiter when they have all ended.
#pragma once

#include <memory>

#include "views/ingest/feed.h"
#include "views/queries/selector.h"

namespace berth {

// Counts the selected jobs by state: once in a view, and from then on by applying log rows. If the
// selector has filters on state, node or gang, the counter sticks to the jobs that matched in that
// view. Not thread-safe.
class JobCounter {
 public:
  // Without `with_history`, jobs that have left memory are not counted. With it they are, and a job
  // that did not succeed is replaced by its latest retry as of the view.
  static Result<JobCounter> Start(const Selector& selector, const std::shared_ptr<const View>& view,
                                  const History& history, bool with_history);

  // Rows must be applied in order. A row that the view already included is ignored.
  void Apply(const Row& row);

  // The jobs that are counted. A new counter started from this selector has the same jobs, and
  // picks up the retries that have been submitted meanwhile.
  const Selector& selector() const { return selector_; }
  // The rows that must be passed to Apply.
  const Topic& topic() const { return topic_; }

  const v1::JobCounts& counts() const { return counts_; }
  // How many of the cancelled jobs were not needed; see Job::IsUnneeded.
  int64_t unneeded() const { return unneeded_; }
  bool has_retries() const { return has_retries_; }
  // Whether every job has ended, and its processes are gone.
  bool IsSettled() const { return unsettled_ == 0; }

 private:
  JobCounter(Selector selector, uint64_t sequence)
      : selector_(std::move(selector)), topic_(selector_.topic()), sequence_(sequence) {}

  void CountRecord(const Job& job, int64_t sign);
  Status CountRetries(const std::vector<uint64_t>& numbers, const std::shared_ptr<const View>& view,
                      const History& history);

  Selector selector_;
  std::optional<Selector> retries_;  // The unsettled retries that `selector_` does not select.
  Topic topic_;
  uint64_t sequence_;
  v1::JobCounts counts_;
  int64_t unneeded_ = 0;
  int64_t unsettled_ = 0;
  bool has_retries_ = false;
};

}  // namespace berth
