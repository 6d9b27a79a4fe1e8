#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "berth/v1/usage.pb.h"
#include "views/control_history.h"
#include "views/history.h"
#include "views/statistics.h"
#include "views/watch_index.h"

namespace berth {

// The sinks of the ingest pipeline. On SQLite they have a file of their own, so that they never
// take the log's lock. The const members are thread-safe; the others are for one thread.
class Views {
 public:
  static const Schema& schema();

  // `epoch` is that of the log's writer, or 0 for a server that only reads.
  static Result<std::unique_ptr<Views>> Open(const Location& location, uint64_t epoch);
  // For such a server: learns how far the sinks are.
  Status LoadCursors();

  const History& history() const { return history_; }
  const WatchIndex& watch_index() const { return watch_index_; }
  const Statistics& statistics() const { return statistics_; }
  Statistics& statistics() { return statistics_; }
  Result<v1::ListControlEventsResponse> ListControlEvents(
      const v1::ListControlEventsRequest& request, const Feed& feed) const {
    return control_history_.List(request, control_ingest_.cursor(), feed);
  }
  Result<v1::Usage> GetUsage(const v1::GetUsageRequest& request, const Viewer& viewer,
                             const Feed& feed, Time now) const;

  // While the result lasts, the jobs that history does not have yet stay in memory.
  std::shared_ptr<const void> Pin() const;
  // The last row whose settled jobs may leave memory.
  uint64_t Retirable() const;

  uint64_t history_cursor() const { return history_ingest_.cursor(); }
  uint64_t watch_index_cursor() const { return index_ingest_.cursor(); }
  // The last row that every sink has.
  uint64_t cursor() const {
    return std::min({history_cursor(), watch_index_cursor(), control_ingest_.cursor()});
  }

  // Gives each sink one batch. True if more rows are waiting.
  Result<bool> IngestBatch(const Feed& feed);
  // For rows that no longer exist.
  void SkipTo(uint64_t sequence);
  // Forgets the rows after this one, which the log has given up.
  Status ForgetAfter(uint64_t sequence, uint64_t next_number);
  // The highest submission number that history knows.
  Result<int64_t> LastNumber();

  struct Expiry {
    Time jobs_before;
    Time keys_before;
    uint64_t log_cut = 0;
  };
  // Deletes some of what is past retention. True if there may be more.
  Result<bool> Expire(const Expiry& expiry);

 private:
  Views(const Location& location, std::unique_ptr<Database> database)
      : database_(std::move(database)), readers_(location) {}

  std::unique_ptr<Database> database_;
  Readers readers_;
  History history_{readers_};
  WatchIndex watch_index_{readers_};
  ControlHistory control_history_{readers_};
  Statistics statistics_;
  mutable std::mutex pins_mutex_;
  mutable std::multiset<uint64_t> pins_;
  Ingest<stored::JobEvent> history_ingest_{"history", history_, *database_,
                                           [this](const auto& batch) { statistics_.Count(batch); }};
  Ingest<stored::ControlEvent> control_ingest_{
      "control", control_history_, *database_,
      [this](const auto& batch) { statistics_.Count(batch); }};
  Ingest<stored::JobEvent> index_ingest_{"watch_index", watch_index_, *database_};
};

}  // namespace berth
