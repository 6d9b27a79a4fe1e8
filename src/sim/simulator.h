// The real core on a virtual clock, with nodes that do just as they are told. Equal workloads give
// equal outcomes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/state.h"
#include "sim/workload.h"

namespace berth::sim {

// One job or one gang. Times count from the start of the clock.
struct JobOutcome {
  enum class State : uint8_t { kUnsubmitted, kQueued, kRunning, kSucceeded, kRefused };

  uint32_t batch = 0;
  uint32_t index = 0;  // Within the batch.
  State state = State::kUnsubmitted;
  uint32_t preemptions = 0;
  NodeId node = 0;  // Of its first member. Nodes are numbered in the order of the workload.
  Duration submitted{};
  Duration started{};  // For the last time.
  Duration ended{};
};

// The state at one moment.
struct Sample {
  // Dominant shares of all nodes: those of the pools, weighted by their CPUs.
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

struct Outcome {
  std::vector<JobOutcome> jobs;
  std::vector<std::string> queues;
  std::vector<Sample> samples;  // Evenly spaced, and at most about a thousand.
  Resources capacity;
  Resources allocated;  // At the end.
  Usage usage;
  double preempted_cpu_seconds = 0;
  Duration start{};
  Duration end{};
  std::vector<std::string> warnings;
};

// Called now and then, with how many jobs are done with, and how many there are.
using Progress = std::function<void(int64_t done, int64_t all)>;

// Until nothing more happens, or `until` after the first submission. A preempted job is submitted
// again.
Result<Outcome> Simulate(const Workload& workload, std::optional<Duration> until,
                         const Progress& progress);

// A test of packing. The jobs are shuffled, and random draws from them are added or some are left
// out, so that they ask for `demand` times the GPUs (or CPUs, if they need no GPUs) that there are.
// They come one a second. Each starts at once or is refused, and none ends. It replaces the
// workload's batches.
Result<Outcome> Fill(Workload& workload, double demand, const Progress& progress);

}  // namespace berth::sim
