// A compact second copy of history's searchable columns, in blocks of about 4,096 records. Scanning
// the `jobs` table itself takes ten times as long, and an index for each filter would slow down
// ingest.
#pragma once

#include <functional>

#include "store/database.h"
#include "views/history/job_columns.h"

namespace berth {

inline constexpr size_t kRowsPerBlock = 4096;

// If at least kRowsPerBlock records are not in a block yet, seals them all into a new one. Returns
// how many records are still in no block. Call it within history's transaction.
Result<size_t> SealJobBlock(Database& database);

// Deletes a bounded number of the blocks whose records have all expired, and returns how many.
Result<int64_t> ExpireJobBlocks(Database& database);

// A hint that lets a scan skip whole blocks. Records outside these bounds may still be visited.
struct JobBounds {
  uint64_t first_number = 0;
  uint64_t last_number = INT64_MAX;
  int64_t since_time_us = 0;
};

// Visits the records that settled in log rows up to `through`, the most recently settled first. A
// few of the oldest may have expired during the scan. Thread-safe.
Status ScanJobBlocks(const ReaderPool& readers, uint64_t through, const JobBounds& bounds,
                     const std::function<void(const JobColumns&)>& visit);

}  // namespace berth
