// Which of an account's waiting jobs are in one line, so that one can delay another.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/explain/job_census.h"

namespace berth {

class ExplainContext;

// Two jobs are in one line if some pool could hold both. A job that a user limit blocks is in no
// line with the jobs of other users. The context must outlive it.
class WaitingLines {
 public:
  explicit WaitingLines(ExplainContext& context) : context_(context) {}

  // The result must not outlive this object or the job's view.
  JobCensus::Line Of(const Job& job);

 private:
  using Pools = std::vector<std::string_view>;  // Sorted.

  // The pools that have a node on which the job could ever run.
  const Pools& PoolsOf(const Job& job);
  bool WaitsForUserLimit(const Job& job);

  ExplainContext& context_;
  std::map<std::string_view, Pools> pools_;  // By Requirements::key.
  std::map<const Template*, bool> waits_for_user_limit_;
};

}  // namespace berth
