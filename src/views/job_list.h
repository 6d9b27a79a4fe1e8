#pragma once

#include <absl/container/btree_set.h>

#include <memory>
#include <optional>

#include "views/describe.h"
#include "views/job_scan.h"

namespace berth {

// The answer to a ListJobsRequest as of one view, an entry at a time.
class JobList {
 public:
  static Result<std::unique_ptr<JobList>> Open(const v1::ListJobsRequest& request,
                                               const Viewer& viewer,
                                               const std::shared_ptr<const View>& view,
                                               const History& history);

  JobList(JobScan scan, bool fold_arrays, std::optional<absl::btree_set<uint64_t>> ended_to_list)
      : scan_(std::move(scan)),
        fold_arrays_(fold_arrays),
        ended_to_list_(std::move(ended_to_list)) {}

  // False at the end.
  Result<bool> Next(v1::Job& out);

 private:
  Status Advance();

  JobScan scan_;
  JobDescriber describer_{scan_.view()};
  bool fold_arrays_;
  // If set, a job that has ended is listed only if its submission is one of these.
  std::optional<absl::btree_set<uint64_t>> ended_to_list_;
  std::optional<Job> next_;
};

// One job with all its details, or a whole array folded.
Result<v1::Job> GetJob(const v1::GetJobRequest& request, const std::shared_ptr<const View>& view,
                       const History& history);

}  // namespace berth
