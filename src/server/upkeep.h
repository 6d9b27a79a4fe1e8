#pragma once

#include <atomic>
#include <memory>

#include "base/background.h"
#include "export/pulsar.h"
#include "server/engine.h"
#include "views/views.h"

namespace berth {

struct Retention {
  Duration history = std::chrono::hours(30 * 24);
  Duration events = std::chrono::hours(14 * 24);  // How far back a watch can resume.
};

// What goes on behind the commits, for as long as it exists: the ingest pipeline, snapshots and
// retention. A failure is logged and tried again.
class Upkeep {
 public:
  struct Parts {
    Log& log;
    Views& views;
    Feed& feed;
    Engine& engine;
    const PulsarExport* pulsar;  // Or null.
  };

  // `unsnapshotted_bytes` are those of the rows after the snapshot.
  Upkeep(Parts parts, Retention retention, size_t unsnapshotted_bytes);
  ~Upkeep();

 private:
  // Each returns how long to rest.
  Result<Duration> Ingest();
  Result<Duration> Compact();
  Status Snapshot();

  Log& log_;
  Views& views_;
  Feed& feed_;
  Engine& engine_;
  const PulsarExport* pulsar_;
  Retention retention_;
  std::atomic<bool> stopping_ = false;

  // For Ingest.
  std::optional<Feed::Subscription> new_rows_;
  std::atomic<bool> ingest_is_idle_ = false;
  bool batch_is_ripe_ = true;
  uint64_t retired_ = views_.history_cursor();
  SteadyTime expire_at_;

  // For Compact.
  std::shared_ptr<const View> to_snapshot_;
  int64_t snapshotted_bytes_;  // On the scale of Feed::published_bytes.
  SteadyTime snapshotted_at_;

  std::optional<Background> ingest_;
  std::optional<Background> compactor_;
};

}  // namespace berth
