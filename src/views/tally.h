#pragma once

#include <memory>

#include "views/feed.h"
#include "views/selector.h"

namespace berth {

// How many of the selected jobs are in each state: counted once in a view, then kept up from rows.
// A changeable selection is pinned to the jobs that it has in that view.
class Tally {
 public:
  // Without `with_history`, jobs that have left memory are not counted. With it, a job that did not
  // succeed counts as the latest retry that it has in the view.
  static Result<Tally> Start(const Selector& selector, const std::shared_ptr<const View>& view,
                             const History& history, bool with_history);

  // Rows must come in order. Those that the view already includes change nothing.
  void Apply(const Row& row);

  // What it counts. A tally that starts from this has the same jobs, and their retries by then.
  const Selector& selector() const { return selector_; }
  // The rows that it needs.
  const Topic& topic() const { return topic_; }

  const v1::JobCounts& counts() const { return counts_; }
  // Of the cancelled ones; see Job::IsUnneeded.
  int64_t unneeded() const { return unneeded_; }
  bool has_retries() const { return has_retries_; }
  // Every job has ended, and its processes are gone.
  bool IsSettled() const { return unsettled_ == 0; }

 private:
  Tally(Selector selector, uint64_t sequence)
      : selector_(std::move(selector)), topic_(selector_.topic()), sequence_(sequence) {}

  void CountRecord(const Job& job, int64_t sign);
  Status CountRetries(const std::vector<uint64_t>& numbers, const std::shared_ptr<const View>& view,
                      const History& history);

  Selector selector_;
  std::optional<Selector> retries_;  // Those that are not selected, and have yet to settle.
  Topic topic_;
  uint64_t sequence_;
  v1::JobCounts counts_;
  int64_t unneeded_ = 0;
  int64_t unsettled_ = 0;
  bool has_retries_ = false;
};

}  // namespace berth
