// Runs the real core on a virtual clock, with ideal nodes that start and stop runs at once. The
// simulation is deterministic: the same workload and seed give the same outcome.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "berth/v1/simulation.pb.h"
#include "model/state.h"
#include "sim/workload.h"

namespace berth::sim {

// What became of one job, or one whole gang. Times count from the start of the virtual clock.
struct JobOutcome {
  enum class State : uint8_t { kUnsubmitted, kQueued, kRunning, kSucceeded, kRefused };

  uint32_t batch = 0;
  uint32_t index = 0;  // Within the batch.
  State state = State::kUnsubmitted;
  uint32_t preemptions = 0;
  NodeId node = 0;  // The node of the first member, as an index into Workload::nodes.
  Duration submitted{};
  Duration started{};  // The start of the last run.
  Duration ended{};
};

// The state at one moment.
struct Sample {
  // A queue's dominant share of the cluster: the mean of its shares of the pools, weighted by the
  // pools' CPUs.
  struct OfQueue {
    float share = 0;
    float fair_share = 0;
  };

  Duration time{};
  int64_t queued = 0;
  Resources allocated;
  double fairness_error = 0;
  std::vector<OfQueue> queues;
};

// The integral of what is allocated over time, in the units of Resources times seconds.
struct Usage {
  double cpu = 0;
  double memory = 0;
  double gpu = 0;
};

// The range of starts that a job was given when it was submitted.
struct EstimateOutcome {
  size_t job = 0;  // In Outcome::jobs.
  Duration earliest{};
  Duration latest{};
};

struct Outcome {
  std::vector<JobOutcome> jobs;
  std::vector<EstimateOutcome> estimates;
  std::vector<v1::SimulationSummary::OfLevel> levels;
  std::vector<std::string> queues;
  std::vector<Sample> samples;  // Evenly spaced, and at most about a thousand.
  Resources capacity;
  Resources allocated;  // At the end.
  Usage usage;
  double preempted_cpu_seconds = 0;
  std::vector<v1::SimulationSummary::OfReservation> reservations;
  Duration start{};
  Duration end{};
  std::vector<std::string> warnings;
};

// Called after each moment of virtual time, with the number of finished jobs and the total.
using Progress = std::function<void(int64_t done, int64_t all)>;

// Runs until nothing more can happen, or until `until` has passed since the first submission. A
// preempted job is submitted again or, in a workload with reservations, queued again.
Result<Outcome> Simulate(const Workload& workload, std::optional<Duration> until,
                         const Progress& progress);

// Tests how well jobs are packed. The workload's jobs are submitted in random order, one a second,
// until they have asked for `demand` times the cluster's GPUs (or its CPUs, if no job needs a GPU).
// If the jobs run out first, more are drawn from them at random. Each job starts at once or is
// refused, and none ends.
//
// `workload.batches` is replaced with the jobs that were submitted.
Result<Outcome> Fill(Workload& workload, double demand, const Progress& progress);

}  // namespace berth::sim
