#include "views/views.h"

#include "views/usage/usage.h"

namespace berth {

Result<std::unique_ptr<Views>> Views::Open(const Location& location, uint64_t epoch) {
  ASSIGN_OR_RETURN(auto database, location.Open());
  RETURN_IF_ERROR(database->Migrate(schema()));
  database->Fence(epoch);
  std::unique_ptr<Views> views(new Views(location, std::move(database)));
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

uint64_t Views::RetirableThrough() const {
  const std::lock_guard lock(pins_mutex_);
  return pins_.empty() ? history_cursor() : *pins_.begin();
}

Result<v1::Usage> Views::GetUsage(const v1::GetUsageRequest& request, const Viewer& viewer,
                                  const Feed& feed, Time now) const {
  const auto pin = Pin();
  return ReadUsage(request, viewer, readers_, feed, now);
}

Result<bool> Views::IngestBatch(const Feed& feed) {
  ASSIGN_OR_RETURN(const bool more_history, history_ingest_.IngestBatch(feed));
  ASSIGN_OR_RETURN(const bool more_index, index_ingest_.IngestBatch(feed));
  ASSIGN_OR_RETURN(const bool more_control, control_ingest_.IngestBatch(feed));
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
    RETURN_IF_ERROR(database_->Run("DELETE FROM job_blocks WHERE last_sequence > ?", {sequence}));
    RETURN_IF_ERROR(database_->Run("DELETE FROM control_events WHERE sequence > ?", {sequence}));
    RETURN_IF_ERROR(database_->Run("DELETE FROM keys WHERE number >= ?", {next_number}));
    RETURN_IF_ERROR(database_->Run("DELETE FROM watch_index WHERE first_sequence > ?", {sequence}));
    RETURN_IF_ERROR(database_->Run(
        "UPDATE watch_index SET last_sequence = ?1 WHERE last_sequence > ?1", {sequence}));
    return database_->Run("UPDATE cursors SET sequence = ?1 WHERE sequence > ?1", {sequence});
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
