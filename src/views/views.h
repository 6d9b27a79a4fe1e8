// The data that is derived from the log for queries: history, usage, the watch index and the audit
// trail.
#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "berth/v1/usage.pb.h"
#include "views/history/control_history.h"
#include "views/history/history.h"
#include "views/usage/statistics.h"
#include "views/watch/watch_index.h"

namespace berth {

// Owns the sinks of the ingest pipeline, their cursors and their database. On SQLite that is a file
// of its own, so that the sinks never take the log's lock.
//
// The const methods are thread-safe. The others must all be called from one thread.
class Views {
 public:
  static const Schema& schema();

  // Opens the database and migrates its schema. `epoch` is that of the log's writer, or 0 for a
  // server that only reads.
  static Result<std::unique_ptr<Views>> Open(const Location& location, uint64_t epoch);
  // Reloads the sinks' cursors, which is how a read-only server learns of the writer's progress.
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

  // Until the result is destroyed, no job leaves memory that history does not have at the time of
  // the call. A caller can then look in history first and in memory afterwards, and miss no job.
  std::shared_ptr<const void> Pin() const;
  // Jobs that settled in log rows up to this one may leave memory: history has them, and no pin
  // holds them.
  uint64_t RetirableThrough() const;

  uint64_t history_cursor() const { return history_ingest_.cursor(); }
  uint64_t watch_index_cursor() const { return index_ingest_.cursor(); }
  // The last log row that every sink has stored.
  uint64_t cursor() const {
    return std::min({history_cursor(), watch_index_cursor(), control_ingest_.cursor()});
  }

  // Gives each sink one batch. Returns true if more rows are waiting.
  Result<bool> IngestBatch(const Feed& feed);
  // Moves every cursor forward to `sequence`, to pass over rows that no longer exist.
  void SkipTo(uint64_t sequence);
  // Deletes what was derived from rows after `sequence`, once recovery has dropped those rows from
  // the log, and the idempotency keys of submissions from `next_number` on. Usage is not taken
  // back.
  Status ForgetAfter(uint64_t sequence, uint64_t next_number);
  // The highest submission number that history knows.
  Result<int64_t> LastNumber();

  struct Expiry {
    Time jobs_before;
    Time keys_before;
    uint64_t log_cut = 0;
  };
  // Deletes a bounded amount of what is past retention. Returns true if more may be left.
  Result<bool> Expire(const Expiry& expiry);

 private:
  Views(const Location& location, std::unique_ptr<Database> database)
      : database_(std::move(database)), readers_(location) {}

  std::unique_ptr<Database> database_;
  ReaderPool readers_;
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
