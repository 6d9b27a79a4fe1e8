// The ingest pipeline: it reads the log from a sink's cursor, picks the events of one event model,
// and hands them to the sink in batches.
#pragma once

#include <atomic>
#include <functional>
#include <type_traits>
#include <vector>

#include "store/database.h"
#include "views/feed.h"

namespace berth {

// `Event` is stored::JobEvent or stored::ControlEvent.
template <class Event>
struct Batch {
  struct Entry {
    uint64_t sequence;
    const Event* event;
  };

  std::vector<Entry> entries;
  Rows rows;  // Those that hold the entries, and any between.
  // At or after the last row. It still holds the jobs that the batch settles, as long as memory
  // retires jobs only behind the sink's cursor.
  std::shared_ptr<const View> view;
};

template <class Event>
class Sink {
 public:
  virtual ~Sink() = default;
  // For a sink outside the database. It comes before the transaction, so it may be repeated.
  virtual Status Send(const Batch<Event>& /*batch*/) { return Ok(); }
  // Runs inside the transaction that moves the cursor, and so counts once.
  virtual Status Write(const Batch<Event>& /*batch*/, Database& /*database*/) { return Ok(); }
};

// Deletes those of the table's first rows whose column passes a test such as "time_us <", and
// counts them. Rows are in the order of the log, so no others need to be looked at.
inline Result<int64_t> ExpireFirst(Database& database, const char* table, const char* test,
                                   int64_t bound) {
  return database.Change(
      fmt::format("DELETE FROM {0} WHERE rowid <= (SELECT max(rowid) FROM "
                  "(SELECT rowid FROM {0} ORDER BY rowid LIMIT 2000) AS oldest) AND {1} ?",
                  table, test),
      {bound});
}

// Feeds one sink, whose cursor is a row of the table `cursors`.
template <class Event>
class Ingest {
 public:
  // `on_stored` gets each batch once, before the cursor is seen to move.
  Ingest(std::string name, Sink<Event>& sink, Database& database,
         std::function<void(const Batch<Event>&)> on_stored = {})
      : name_(std::move(name)),
        sink_(sink),
        database_(database),
        on_stored_(std::move(on_stored)) {}

  Status LoadCursor() {
    ASSIGN_OR_RETURN(cursor_, StoredCursor());
    return Ok();
  }

  // For rows that no longer exist.
  void SkipTo(uint64_t sequence) { cursor_ = std::max(cursor(), sequence); }

  // The last row that the sink has on disk. Unlike the rest, this is thread-safe.
  uint64_t cursor() const { return cursor_; }

  // Writes one batch, if there are new rows. True if more are waiting.
  Result<bool> IngestBatch(const Feed& feed) {
    if (is_in_doubt_) RETURN_IF_ERROR(ReadCursorBack());
    Batch<Event> batch{.view = feed.view()};
    const uint64_t last = batch.view->state.sequence;
    if (cursor_ == last) return false;
    ASSIGN_OR_RETURN(batch.rows, feed.Read(cursor_, last));
    for (const auto& row : batch.rows) {
      for (const stored::Event& event : row->content.events()) {
        if (const Event* picked = Pick(event)) batch.entries.push_back({row->sequence, picked});
      }
    }
    const uint64_t through = batch.rows.back()->sequence;
    RETURN_IF_ERROR(sink_.Send(batch));
    const Status stored = database_.Transaction([&] {
      RETURN_IF_ERROR(sink_.Write(batch, database_));
      return database_.Run(
          "INSERT INTO cursors VALUES (?1, ?2) ON CONFLICT (sink) DO UPDATE SET sequence = ?2",
          {name_, through});
    });
    is_in_doubt_ = stored.code() == Code::kUnavailable;
    RETURN_IF_ERROR(stored);
    if (on_stored_) on_stored_(batch);
    cursor_ = through;
    return through < last;
  }

 private:
  // The last batch may have been stored after all.
  Status ReadCursorBack() {
    uint64_t stored = 0;
    RETURN_IF_ERROR(database_.Transaction([&] {
      ASSIGN_OR_RETURN(stored, StoredCursor());
      return Ok();
    }));
    SkipTo(stored);
    is_in_doubt_ = false;
    return Ok();
  }

  Result<int64_t> StoredCursor() {
    return database_.QueryInteger("SELECT sequence FROM cursors WHERE sink = ?", {name_});
  }

  static const Event* Pick(const stored::Event& event) {
    if constexpr (std::is_same_v<Event, stored::JobEvent>) {
      return event.has_job() ? &event.job() : nullptr;
    } else {
      return event.has_control() ? &event.control() : nullptr;
    }
  }

  std::string name_;
  Sink<Event>& sink_;
  Database& database_;
  std::function<void(const Batch<Event>&)> on_stored_;
  std::atomic<uint64_t> cursor_ = 0;
  bool is_in_doubt_ = false;
};

}  // namespace berth
