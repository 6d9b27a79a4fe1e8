#pragma once

#include <optional>
#include <string>
#include <vector>

#include "berth/v1/api.pb.h"
#include "views/feed.h"
#include "views/history.h"

namespace berth {

struct FoundJob {
  // An error if it is a whole array.
  Status ExpectOne() const;

  Job job;             // The member that was named, or else the first record of the submission.
  bool whole = false;  // The id stands for every member.
};

// The record of just this job, if memory or history has it.
Result<std::optional<Job>> FindMember(JobId id, const State& state, const History& history);

// Looks in memory, then in history. kNotFound says whether the job has expired or never existed.
Result<FoundJob> FindJob(const std::string& id, const State& state, const History& history);

// With the states of the jobs that have ended without success, and nothing else.
v1::Selection UnsuccessfulJobs();

// A selection, checked and with its ids looked up.
class Selector {
 public:
  static Selector Everything();
  // It leaves out the jobs that the viewer may not see. An id of one is kPermissionDenied.
  static Result<Selector> Resolve(v1::Selection selection, Viewer viewer, const State& state,
                                  const History& history);

  // With `user` filled in where the selection means the viewer's jobs.
  const v1::Selection& filter() const { return filter_; }
  History::Query InHistory(const State& state) const {
    return {filter_, state.retired_through, &viewer_};
  }
  // In order, and apart from each other.
  const std::vector<IdSpan>& spans() const { return spans_; }
  const Topic& topic() const { return topic_; }
  // No event about a selected job is in this row or before it; 0 if that is not known.
  uint64_t born_after() const { return born_after_; }
  // Whether events alone cannot tell that a job stays in the selection.
  bool IsChangeable() const {
    return !filter_.states().empty() || !filter_.node().empty() || !filter_.gang().empty();
  }

  // Without the conditions that make it so.
  Selector Unchangeable() const;
  // Just these jobs, whatever becomes of them. They must be selected, and in order.
  Selector Pinned(std::vector<IdSpan> spans) const;

  // These look at the filter only, not at the spans. A subject is taken as it is after its event,
  // and as in no gang.
  bool Matches(const JobFacts& job) const;
  bool Matches(const Job& job) const { return Matches(JobFacts::Of(job)); }
  bool Matches(const stored::Subject& subject) const;

  // Calls `visit(JobRange)` for each part of `range` that lies in the spans.
  template <class Visit>
  void ForEachPart(const JobRange& range, Visit visit) const {
    auto span = std::ranges::lower_bound(spans_, range.first(), {}, &IdSpan::last);
    for (; span != spans_.end() && span->first <= range.last(); ++span) {
      if (const auto part = Clip(range, *span)) visit(*part);
    }
  }

  // The members of `range` in `span`.
  static std::optional<JobRange> Clip(const JobRange& range, const IdSpan& span);

 private:
  v1::Selection filter_;
  Viewer viewer_;
  std::vector<IdSpan> spans_;
  Topic topic_;
  uint64_t born_after_ = 0;
};

}  // namespace berth
