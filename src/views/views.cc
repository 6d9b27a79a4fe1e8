#include "views/views.h"

#include <array>
#include "views/usage.h"

namespace berth {
namespace {

// One entry per format version. A released one never changes.
constexpr std::array kFormats = {R"(
  CREATE TABLE cursors (sink TEXT PRIMARY KEY, sequence INTEGER NOT NULL) WITHOUT ROWID;

  -- In the order in which they settled. `record` is a stored.JobRecord, and `template` is two
  -- digests: of a stored.Template and of an environment. The other columns are for searching.
  CREATE TABLE jobs (
    number INTEGER NOT NULL, idx INTEGER NOT NULL, sequence INTEGER NOT NULL,
    state INTEGER NOT NULL, submit_time_us INTEGER NOT NULL, end_time_us INTEGER NOT NULL,
    queue TEXT NOT NULL, job_set TEXT NOT NULL, owner TEXT NOT NULL, name TEXT NOT NULL,
    node TEXT NOT NULL, template BLOB NOT NULL, record BLOB NOT NULL);
  CREATE UNIQUE INDEX jobs_by_id ON jobs (number, idx);
  CREATE INDEX jobs_by_job_set ON jobs (job_set, number, idx);
  CREATE TABLE blobs (digest BLOB PRIMARY KEY, used_sequence INTEGER NOT NULL, data BLOB NOT NULL);
  CREATE INDEX blobs_by_use ON blobs (used_sequence);
  CREATE TABLE keys (
    key BLOB PRIMARY KEY, digest BLOB NOT NULL, number INTEGER NOT NULL, time_us INTEGER NOT NULL);

  CREATE TABLE watch_index (
    job_set TEXT NOT NULL, last_sequence INTEGER NOT NULL, first_sequence INTEGER NOT NULL);
  CREATE INDEX watch_index_by_job_set ON watch_index (job_set, last_sequence);
)",
                                 R"(
-- `event` is a stored.ControlEvent.
CREATE TABLE control_events (
  sequence INTEGER NOT NULL, time_us INTEGER NOT NULL, kind TEXT NOT NULL, event BLOB NOT NULL);
INSERT INTO cursors SELECT 'control', sequence FROM cursors WHERE sink = 'history';
)",
                                 R"(
-- From here on, `template` may have a third digest: of a stored.Particulars with only the array.
ALTER TABLE jobs ADD COLUMN retry_of INTEGER NOT NULL DEFAULT 0;
CREATE INDEX jobs_by_retry_of ON jobs (retry_of) WHERE retry_of > 0;

-- Quarters of an hour count from 1970. `labels` has keys and values in turn, each followed by a NUL,
-- and `loss` is a v1.Loss. The sums after `runs` are in hours, and those of memory in GiB.
CREATE TABLE usage (
  to_quarter INTEGER NOT NULL, from_quarter INTEGER NOT NULL, queue TEXT NOT NULL,
  owner TEXT NOT NULL, labels BLOB NOT NULL, loss INTEGER NOT NULL, runs REAL NOT NULL,
  cpu REAL NOT NULL, gpu REAL NOT NULL, memory REAL NOT NULL, cpu_used REAL NOT NULL,
  peak_memory REAL NOT NULL,
  PRIMARY KEY (to_quarter, from_quarter, queue, owner, labels, loss)) WITHOUT ROWID;
)"};

}  // namespace

Result<std::unique_ptr<Views>> Views::Open(const Path& path) {
  ASSIGN_OR_RETURN(auto database, Database::Open(path));
  RETURN_IF_ERROR(database->Migrate(kFormats));
  std::unique_ptr<Views> views(new Views(std::move(database)));
  RETURN_IF_ERROR(views->LoadCursors());
  return views;
}

Status Views::LoadCursors() {
  RETURN_IF_ERROR(history_ingest_.LoadCursor());
  RETURN_IF_ERROR(control_ingest_.LoadCursor());
  return index_ingest_.LoadCursor();
}

std::shared_ptr<const void> Views::Pin() const {
  const std::lock_guard lock(pins_mutex_);
  return {nullptr, [this, pin = pins_.insert(history_cursor())](const void* /*nothing*/) {
            const std::lock_guard unpinning(pins_mutex_);
            pins_.erase(pin);
          }};
}

uint64_t Views::Retirable() const {
  const std::lock_guard lock(pins_mutex_);
  return pins_.empty() ? history_cursor() : *pins_.begin();
}

Result<v1::Usage> Views::GetUsage(const v1::GetUsageRequest& request, const Feed& feed,
                                  Time now) const {
  const auto pin = Pin();
  return ReadUsage(request, readers_, feed, now);
}

Result<bool> Views::Step(const Feed& feed) {
  ASSIGN_OR_RETURN(const bool more_history, history_ingest_.Step(feed));
  ASSIGN_OR_RETURN(const bool more_index, index_ingest_.Step(feed));
  ASSIGN_OR_RETURN(const bool more_control, control_ingest_.Step(feed));
  return more_history || more_index || more_control;
}

void Views::SkipTo(uint64_t sequence) {
  history_ingest_.SkipTo(sequence);
  index_ingest_.SkipTo(sequence);
  control_ingest_.SkipTo(sequence);
}

Status Views::ForgetAfter(uint64_t sequence, uint64_t next_number) {
  RETURN_IF_ERROR(database_->Transaction([&] {
    RETURN_IF_ERROR(database_->Run("DELETE FROM jobs WHERE sequence > ?", {sequence}));
    RETURN_IF_ERROR(database_->Run("DELETE FROM control_events WHERE sequence > ?", {sequence}));
    RETURN_IF_ERROR(database_->Run("DELETE FROM keys WHERE number >= ?", {next_number}));
    RETURN_IF_ERROR(database_->Run("DELETE FROM watch_index WHERE first_sequence > ?", {sequence}));
    RETURN_IF_ERROR(database_->Run(
        "UPDATE watch_index SET last_sequence = ?1 WHERE last_sequence > ?1", {sequence}));
    return database_->Run("UPDATE cursors SET sequence = min(sequence, ?)", {sequence});
  }));
  return LoadCursors();
}

Result<int64_t> Views::LastNumber() {
  return database_->QueryInteger("SELECT max(number) FROM jobs");
}

Result<bool> Views::Expire(const Expiry& expiry) {
  bool more = false;
  RETURN_IF_ERROR(database_->Transaction([&] {
    ASSIGN_OR_RETURN(const bool more_jobs,
                     History::Expire(expiry.jobs_before, expiry.keys_before, *database_));
    ASSIGN_OR_RETURN(const bool more_index, WatchIndex::Expire(expiry.log_cut, *database_));
    ASSIGN_OR_RETURN(const bool more_control,
                     ControlHistory::Expire(expiry.jobs_before, *database_));
    more = more_jobs || more_index || more_control;
    return Ok();
  }));
  return more;
}

}  // namespace berth
