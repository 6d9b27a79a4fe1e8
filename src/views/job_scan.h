#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "views/selector.h"

namespace berth {

// The selected jobs as of one view, in order of id, from memory and history together. It reads a
// page at a time and holds no lock in between.
class JobScan {
 public:
  // History is searched only within `in_history`, which must be in order and within the selector's
  // spans; none scans memory alone. `history` must outlive the scan.
  JobScan(std::shared_ptr<const View> view, const History& history, Selector selector,
          std::vector<IdSpan> in_history);

  const View& view() const { return *view_; }

  // The next record, cut down to its selected members; nothing at the end.
  Result<std::optional<Job>> Next();

  template <class Visit>
  Status ForEach(Visit visit) {
    while (true) {
      ASSIGN_OR_RETURN(const std::optional<Job> job, Next());
      if (!job) return Ok();
      visit(*job);
    }
  }

 private:
  struct Side {
    // Takes in a page of the records that start in the current span from `from` on.
    void Take(const std::vector<Job>& page, const Selector& selector);
    void Add(const Job& job, const Selector& selector);
    bool NeedsPage() const { return ready.empty() && span < spans.size(); }

    std::vector<IdSpan> spans;
    size_t span = 0;
    std::optional<JobId> from;  // Absent at the start of a span.
    std::deque<Job> ready;
  };

  void ReadMemory();
  Status ReadHistory();

  std::shared_ptr<const View> view_;
  const History& history_;
  Selector selector_;
  Side memory_;
  Side settled_;
};

}  // namespace berth
