// The ingest pipeline. It reads the log from a sink's cursor, picks out either the job events or
// the control events, and hands them to the sink in batches.
#pragma once

#include <atomic>
#include <functional>
#include <type_traits>
#include <vector>

#include "store/database.h"
#include "views/ingest/feed.h"

namespace berth {

// The events of some consecutive log rows. `Event` is stored::JobEvent or stored::ControlEvent.
template <class Event>
struct EventBatch {
  struct Entry {
    uint64_t sequence;
    const Event* event;
  };

  std::vector<Entry> entries;
  Rows rows;  // Every row of the batch. The entries point into these.
  // The state as of the batch's last row, or later. It still has the jobs that settle in the batch,
  // provided that jobs leave memory only once the sink's cursor has passed them.
  std::shared_ptr<const View> view;
};

// A consumer of events. A sink overrides Send or Write, or both. After an error the cursor stays
// where it was, and the same events are offered again.
template <class Event>
class Sink {
 public:
  virtual ~Sink() = default;
  // Delivers the batch outside the database, before the transaction. Delivery is at least once.
  virtual Status Send(const EventBatch<Event>& /*batch*/) { return Ok(); }
  // Stores the batch, in the same transaction that moves the cursor, and therefore exactly once.
  virtual Status Write(const EventBatch<Event>& /*batch*/, Database& /*database*/) { return Ok(); }
};

// Deletes the expired rows among the 2,000 oldest of `table`, and returns how many. A row is
// expired if it satisfies `test` against `bound`, where `test` is like "time_us <". Tables are
// filled in log order, so newer rows need no look.
inline Result<int64_t> ExpireOldest(Database& database, const char* table, const char* test,
                                    int64_t bound) {
  return database.Change(
      fmt::format("DELETE FROM {0} WHERE rowid <= (SELECT max(rowid) FROM "
                  "(SELECT rowid FROM {0} ORDER BY rowid LIMIT 2000) AS oldest) AND {1} ?",
                  table, test),
      {bound});
}

// Drives one sink. Its cursor is stored under `name` in the table `cursors`. Not thread-safe,
// except for cursor(). The sink and the database must outlive it.
template <class Event>
class Ingest {
 public:
  // `on_stored` is called with each batch after its commit, and before cursor() shows it. It misses
  // a batch whose commit was reported as failed but had succeeded.
  Ingest(std::string name, Sink<Event>& sink, Database& database,
         std::function<void(const EventBatch<Event>&)> on_stored = {})
      : name_(std::move(name)),
        sink_(sink),
        database_(database),
        on_stored_(std::move(on_stored)) {}

  Status LoadCursor() {
    ASSIGN_OR_RETURN(cursor_, StoredCursor());
    return Ok();
  }

  // Moves the cursor forward to `sequence`, in memory only, to pass over rows that no longer exist.
  void SkipTo(uint64_t sequence) { cursor_ = std::max(cursor(), sequence); }

  // The last log row that the sink has stored. Thread-safe.
  uint64_t cursor() const { return cursor_; }

  // Gives the sink one batch, if there are new rows. Returns true if more rows are waiting.
  Result<bool> IngestBatch(const Feed& feed) {
    if (is_in_doubt_) RETURN_IF_ERROR(ReadCursorBack());
    EventBatch<Event> batch{.view = feed.view()};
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
  // The connection was lost during the last commit, which may have succeeded all the same. The
  // stored cursor tells.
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
  std::function<void(const EventBatch<Event>&)> on_stored_;
  std::atomic<uint64_t> cursor_ = 0;
  bool is_in_doubt_ = false;
};

}  // namespace berth
