// An index from job sets to the log rows that mention them.
#pragma once

#include <optional>
#include <string>

#include "views/ingest/ingest.h"

namespace berth {

// The sink that records, for each job set and batch, the first and last row that mention the job
// set. A watcher that starts far back in the log reads only those ranges.
class WatchIndex final : public Sink<stored::JobEvent> {
 public:
  struct RowRange {
    uint64_t first = 0;
    uint64_t last = 0;
  };

  explicit WatchIndex(const ReaderPool& readers) : readers_(readers) {}

  Status Write(const EventBatch<stored::JobEvent>& batch, Database& database) override;
  // Deletes a bounded number of the entries for rows up to `cut`. Returns true if more may be left.
  static Result<bool> Expire(uint64_t cut, Database& database);

  // Returns the job set's first range that ends after row `after`. Thread-safe.
  Result<std::optional<RowRange>> Next(const std::string& job_set, uint64_t after) const;

 private:
  const ReaderPool& readers_;
};

}  // namespace berth
