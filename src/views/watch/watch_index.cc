#include "views/watch/watch_index.h"

#include "base/strings.h"

namespace berth {

Status WatchIndex::Write(const EventBatch<stored::JobEvent>& batch, Database& database) {
  StringMap<RowRange> ranges;
  for (const auto& entry : batch.entries) {
    ForEachJobSet(*entry.event, [&](const std::string& job_set) {
      ranges.try_emplace(job_set, RowRange{.first = entry.sequence}).first->second.last =
          entry.sequence;
    });
  }
  for (const auto& [job_set, range] : ranges) {
    RETURN_IF_ERROR(database.Run("INSERT INTO watch_index VALUES (?, ?, ?)",
                                 {job_set, range.last, range.first}));
  }
  return Ok();
}

Result<bool> WatchIndex::Expire(uint64_t cut, Database& database) {
  ASSIGN_OR_RETURN(const int64_t deleted,
                   ExpireOldest(database, "watch_index", "last_sequence <=", cut));
  return deleted > 0;
}

Result<std::optional<WatchIndex::RowRange>> WatchIndex::Next(const std::string& job_set,
                                                             uint64_t after) const {
  std::optional<RowRange> found;
  RETURN_IF_ERROR(readers_.Query(
      "SELECT first_sequence, last_sequence FROM watch_index "
      "WHERE job_set = ? AND last_sequence > ? ORDER BY last_sequence LIMIT 1",
      {job_set, after}, [&](const SqlRow& row) {
        found = {static_cast<uint64_t>(row.Integer(0)), static_cast<uint64_t>(row.Integer(1))};
        return false;
      }));
  return found;
}

}  // namespace berth
