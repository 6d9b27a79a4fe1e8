#pragma once

#include <optional>
#include <string>

#include "views/ingest.h"

namespace berth {

// For each job set, the stretches of the log that mention it, so that a watcher who starts far back
// reads little else.
class WatchIndex final : public Sink<stored::JobEvent> {
 public:
  struct Stretch {
    uint64_t first = 0;
    uint64_t last = 0;
  };

  explicit WatchIndex(const Readers& readers) : readers_(readers) {}

  Status Write(const Batch<stored::JobEvent>& batch, Database& database) override;
  // Deletes some entries for rows up to `cut`. True if there may be more.
  static Result<bool> Expire(uint64_t cut, Database& database);

  // The first stretch that ends after row `after`. Thread-safe.
  Result<std::optional<Stretch>> Next(const std::string& job_set, uint64_t after) const;

 private:
  const Readers& readers_;
};

}  // namespace berth
