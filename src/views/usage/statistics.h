// Counters for metrics and reports, kept in memory by the ingest pipeline.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "views/ingest/ingest.h"

namespace berth {

// Counts the events that have been ingested since the server started. A queue's counts are dropped
// when the queue is deleted. Thread-safe, except for set_placements_kept.
class Statistics {
 public:
  struct QueueCounts {
    // Keyed by pool, priority class and kind of preemption. For a preempted job that is the kind
    // that stopped it, and for a scheduled job the kind that freed its resources.
    using ByPoolAndClass = std::map<std::tuple<std::string, std::string, stored::PreemptionKind>,
                                    int64_t, std::less<>>;

    // By kind of event. An event about several jobs counts once for each job.
    std::map<stored::JobEvent::ChangeCase, int64_t> events;
    ByPoolAndClass scheduled;
    ByPoolAndClass preempted;
    ByPoolAndClass failed;
    // By pool, category and subcategory.
    std::map<std::tuple<std::string, std::string, std::string>, int64_t> errors;
  };
  struct Counts {
    std::map<std::string, QueueCounts, std::less<>> queues;
    // By v1::ControlEvent's action and kind.
    std::map<std::pair<std::string, std::string>, int64_t> control;
  };

  // How many jobs have been given their first run, and their total wait from submission until then.
  struct Waits {
    int64_t jobs = 0;
    double seconds = 0;
  };

  // Sets how many of the latest placements WasPlacedRecently remembers. Call it before ingest
  // starts.
  void set_placements_kept(size_t count) { placements_kept_ = count; }

  void Count(const EventBatch<stored::JobEvent>& batch);
  void Count(const EventBatch<stored::ControlEvent>& batch);

  Counts counts() const;
  Waits waits() const;
  bool WasPlacedRecently(JobId job) const;

 private:
  void CountOutcome(const stored::JobEvent& event, const State& state, QueueCounts& queue);
  void NotePlacement(JobId job);

  size_t placements_kept_ = 0;
  mutable std::mutex mutex_;
  Counts counts_;
  Waits waits_;
  std::deque<JobId> placements_;
  absl::flat_hash_map<JobId, int> placed_;  // How often each job is in `placements_`.
};

}  // namespace berth
