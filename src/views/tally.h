#pragma once

#include <memory>

#include "views/feed.h"
#include "views/selector.h"

namespace berth {

// How many of the selected jobs are in each state: counted once in a view, then kept up from rows.
// A changeable selection is pinned to the jobs that it has in that view.
class Tally {
 public:
  // Without `with_history`, jobs that have left memory are not counted.
  static Result<Tally> Start(const Selector& selector, const std::shared_ptr<const View>& view,
                             const History& history, bool with_history);

  // Rows must come in order. Those that the view already includes change nothing.
  void Apply(const Row& row);

  const v1::JobCounts& counts() const { return counts_; }
  // Every job has ended, and its processes are gone.
  bool IsSettled() const { return unsettled_ == 0; }

 private:
  Tally(Selector selector, uint64_t sequence)
      : selector_(std::move(selector)), sequence_(sequence) {}

  Selector selector_;
  uint64_t sequence_;
  v1::JobCounts counts_;
  int64_t unsettled_ = 0;
};

}  // namespace berth
