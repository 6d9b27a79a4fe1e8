// A second copy of history's searchable columns, some thousand rows to a block. Reading the table
// itself takes ten times as long, and an index for each filter would slow down ingest.
#pragma once

#include <functional>

#include "store/database.h"
#include "views/job_facts.h"

namespace berth {

inline constexpr size_t kRowsInABlock = 4096;

// Puts the rows that are in no block into a new one, if there are enough. Returns how many are left
// over. It is part of history's transaction.
Result<size_t> SealJobBlock(Database& database);

// Deletes some of the blocks whose rows have all gone, and counts them.
Result<int64_t> ExpireJobBlocks(Database& database);

// The records outside these bounds need not be visited, but may be.
struct JobBounds {
  uint64_t first_number = 0;
  uint64_t last_number = INT64_MAX;
  int64_t since_time_us = 0;
};

// Visits the records that settled in rows up to `through`, the latest first. Among the oldest, a
// few may have expired just now.
Status ScanJobBlocks(const Readers& readers, uint64_t through, const JobBounds& bounds,
                     const std::function<void(const JobFacts&)>& visit);

}  // namespace berth
