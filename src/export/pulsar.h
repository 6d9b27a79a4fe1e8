#pragma once

#include "base/background.h"
#include "export/producer.h"
#include "views/ingest.h"

namespace berth {

struct PulsarSettings {
  bool is_on() const { return broker.address.port != 0; }

  Broker broker;
  std::string job_topic = "persistent://public/default/events";
  std::string control_topic = "persistent://public/default/control-plane";
  int64_t message_bytes = 512 * kKiB;
  // How long the log keeps what has not been published.
  Duration backlog = std::chrono::hours(14 * 24);
};

// Two sinks of the ingest pipeline, on a thread and a connection of their own, so that a broker
// that is down delays nothing else. Thread-safe.
class PulsarExport {
 public:
  // The cursors are kept beside those of Views, which must have been opened there.
  static Result<std::unique_ptr<PulsarExport>> Start(const PulsarSettings& settings,
                                                     const Location& location, uint64_t epoch,
                                                     const Feed& feed);
  ~PulsarExport() { stopping_ = true; }

  // The last row that both topics have.
  uint64_t cursor() const { return std::min(job_ingest_.cursor(), control_ingest_.cursor()); }
  // Why it waits; empty if it does not.
  std::string fault() const;
  // Those that were cut from the log before both topics had them, since the start.
  int64_t lost_rows() const { return lost_rows_; }
  Duration backlog() const { return backlog_; }

 private:
  PulsarExport(const PulsarSettings& settings, const Location& location,
               std::unique_ptr<Database> database, const Feed& feed);
  Duration Step();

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
  std::optional<Background> publisher_;
};

}  // namespace berth
