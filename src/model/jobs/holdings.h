#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "base/strings.h"
#include "model/jobs/job.h"

namespace berth {

// What memory holds for each owner's jobs that have not settled. Members of an array that wait
// together are one job, and what an owner's jobs share counts once.
class Holdings {
 public:
  struct Amount {
    int64_t jobs = 0;
    int64_t bytes = 0;
  };
  // What a template takes beyond its content.
  static constexpr int64_t kTemplateOverhead = 512;

  // Counts a record in (1) or out (-1), in constant time.
  void Count(const Job& job, int64_t sign);

  Amount Of(const std::string& owner) const;
  // The sum of what owners have beyond so many jobs each. It looks at every owner.
  int64_t JobsBeyond(int64_t each) const;

  // Of all owners.
  int64_t jobs() const { return jobs_; }
  // The length of the names that each event of a job repeats, for one event of every job.
  int64_t name_bytes() const { return name_bytes_; }

 private:
  struct OfOwner {
    // True if it is the part's first use, or was its last.
    bool CountUse(const void* part, int64_t sign);

    Amount amount;
    absl::flat_hash_map<const void*, int64_t> uses;
  };

  StringMap<OfOwner> owners_;
  int64_t jobs_ = 0;
  int64_t name_bytes_ = 0;
};

}  // namespace berth
