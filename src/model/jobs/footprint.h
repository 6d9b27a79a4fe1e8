// Accounts for the server's memory that each user's jobs take, so that it can be limited.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "base/strings.h"
#include "model/jobs/job.h"

namespace berth {

// The memory footprint of each owner's unsettled jobs. A record of many array members counts as one
// job, and a template or environment that an owner's jobs share counts once.
class JobFootprint {
 public:
  struct Amount {
    int64_t jobs = 0;
    int64_t bytes = 0;
  };
  // The bytes that a template takes beyond its content.
  static constexpr int64_t kTemplateOverhead = 512;

  // Adds a record (`sign` is 1) or takes it out (-1), in constant time.
  void Count(const Job& job, int64_t sign);

  Amount Of(const std::string& owner) const;
  // The total of the jobs that owners have beyond `each`: for owners with 3 and 12 jobs and an
  // `each` of 10, it is 2. It visits every owner.
  int64_t JobsBeyond(int64_t each) const;

  // The total over all owners.
  int64_t jobs() const { return jobs_; }
  // Each event of a job repeats its name, queue, job set and owner. This is the length of those,
  // summed over all jobs.
  int64_t name_bytes() const { return name_bytes_; }

 private:
  struct OfOwner {
    // Counts a reference to a shared object. True if that was its first reference, or its last.
    bool CountUse(const void* part, int64_t sign);

    Amount amount;
    absl::flat_hash_map<const void*, int64_t> uses;
  };

  StringMap<OfOwner> owners_;
  int64_t jobs_ = 0;
  int64_t name_bytes_ = 0;
};

}  // namespace berth
