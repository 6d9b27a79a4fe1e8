#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "views/ingest.h"

namespace berth {

// What the ingest pipeline has carried since the server started. A queue's counts go when it is
// deleted. Thread-safe.
class Statistics {
 public:
  struct OfQueue {
    // The pool, the class, and the kind of preemption that it suffered or that made room for it.
    using ByPlace = std::map<std::tuple<std::string, std::string, stored::PreemptionKind>, int64_t,
                             std::less<>>;

    // An event about several jobs counts for each.
    std::map<stored::JobEvent::ChangeCase, int64_t> events;
    ByPlace scheduled;
    ByPlace preempted;
    ByPlace failed;
    std::map<std::tuple<std::string, std::string, std::string>, int64_t>
        errors;  // Pool, category, subcategory.
  };
  struct Counts {
    std::map<std::string, OfQueue, std::less<>> queues;
    std::map<std::pair<std::string, std::string>, int64_t>
        control;  // As v1::ControlEvent: action, kind.
  };

  // Of the jobs that have got their first run, from their submission until then.
  struct Waits {
    int64_t jobs = 0;
    double seconds = 0;
  };

  // How many of the latest placements it remembers.
  void set_placements_kept(size_t count) { placements_kept_ = count; }

  void Count(const Batch<stored::JobEvent>& batch);
  void Count(const Batch<stored::ControlEvent>& batch);

  Counts counts() const;
  Waits waits() const;
  bool WasPlacedLately(JobId job) const;

 private:
  void CountOutcome(const stored::JobEvent& event, const State& state, OfQueue& queue);
  void NotePlacement(JobId job);

  size_t placements_kept_ = 0;
  mutable std::mutex mutex_;
  Counts counts_;
  Waits waits_;
  std::deque<JobId> placements_;
  absl::flat_hash_map<JobId, int> placed_;  // How often each is in `placements_`.
};

}  // namespace berth
