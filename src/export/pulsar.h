// Exports job events and control events from the log to two Pulsar topics.
#pragma once

#include "base/os/periodic_task.h"
#include "export/producer.h"
#include "views/ingest/ingest.h"

namespace berth {

struct PulsarSettings {
  bool is_on() const { return broker.address.port != 0; }

  Broker broker;
  std::string job_topic = "persistent://public/default/events";
  std::string control_topic = "persistent://public/default/control-plane";
  int64_t message_bytes = 512 * kKiB;
  // How long the log keeps rows that have not been published.
  Duration backlog = std::chrono::hours(14 * 24);
};

// Two sinks of the ingest pipeline. They have their own thread and database connection, so that a
// broker that is down delays nothing else. Delivery is at least once. Thread-safe.
class PulsarExport {
 public:
  // The sinks' cursors are stored in the database of Views, which must already have been opened at
  // `location`. `feed` must outlive the export.
  static Result<std::unique_ptr<PulsarExport>> Start(const PulsarSettings& settings,
                                                     const Location& location, uint64_t epoch,
                                                     const Feed& feed);
  ~PulsarExport() { stopping_ = true; }

  // The last row of the log that has been published to both topics.
  uint64_t cursor() const { return std::min(job_ingest_.cursor(), control_ingest_.cursor()); }
  // Why the export is stalled; empty if it is not.
  std::string fault() const;
  // How many rows, since Start, were cut from the log before both topics had them.
  int64_t lost_rows() const { return lost_rows_; }
  Duration backlog() const { return backlog_; }

 private:
  PulsarExport(const PulsarSettings& settings, const Location& location,
               std::unique_ptr<Database> database, const Feed& feed);
  Duration PublishBatch();

  const Feed& feed_;
  Duration backlog_;
  std::unique_ptr<Database> database_;
  std::atomic<bool> stopping_ = false;
  std::unique_ptr<Sink<stored::JobEvent>> job_sink_;
  std::unique_ptr<Sink<stored::ControlEvent>> control_sink_;
  Ingest<stored::JobEvent> job_ingest_{"pulsar_jobs", *job_sink_, *database_};
  Ingest<stored::ControlEvent> control_ingest_{"pulsar_control", *control_sink_, *database_};
  std::atomic<int64_t> lost_rows_ = 0;
  mutable std::mutex mutex_;
  Status fault_;
  std::optional<PeriodicTask> publisher_;
};

}  // namespace berth
