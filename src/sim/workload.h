// What the simulator runs, whichever files it came from.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/limits.h"
#include "base/time.h"
#include "berth/v1/api.pb.h"
#include "berth/v1/reservations.pb.h"
#include "berth/v1/types.pb.h"
#include "model/policy.h"
#include "pod/armada_classes.h"

namespace berth::sim {

inline constexpr int64_t kMaxNodes = limits::kNodesPerAgent;
// For a log's machine. With 1 GiB for each processor, its memory is within limits::kQuantity.
inline constexpr int64_t kMaxProcessors = 1'000'000;
inline constexpr int64_t kMaxJobs = 20'000'000;
inline constexpr size_t kMaxFileBytes = 1024 * kMiB;

// A constant, plus an exponential tail.
struct Distribution {
  Duration minimum{};
  Duration tail_mean{};
};

// Identical jobs, or identical gangs, that are submitted together.
struct JobBatch {
  std::string name;
  std::string where;  // "FILE:LINE", for messages.
  std::shared_ptr<const v1::JobSpec> spec;
  std::string owner = "simulator";
  std::vector<std::string> groups;  // The owner's, which may admit the jobs to a reservation.
  int64_t count = 1;
  Distribution run_time;                   // Already cut at the time limit, if the input has one.
  Duration longest_run = Duration::max();  // Cuts the tail of `run_time`.

  // The batch is submitted at `submit_time`, or `delay` after all the batches in `after` have
  // succeeded, whichever is later. `after` holds indexes into Workload::batches.
  Duration submit_time{};
  std::vector<size_t> after;
  Duration delay{};

  Duration hold{};  // If the spec puts the jobs on hold: for how long after their submission.
  // For a firing of a schedule: the index of that schedule's first batch.
  std::optional<size_t> schedule;
};

// A reservation or a maintenance window. Its times count from the start of the virtual clock.
struct PlannedReservation {
  std::string where;           // "FILE:LINE", for messages.
  v1::ReserveRequest request;  // Without its times.
  Duration announce{};
  Duration start{};
  Duration end{};
};

// One setting of a queue. Whether it is valid can depend on the nodes.
struct QueueSetting {
  std::string where;  // "FILE:LINE", for messages.
  v1::UpdateQueueRequest change;
};

struct Workload {
  std::vector<v1::NodeSpec> nodes;
  // Set if the only node stands for a log's whole machine, whose processors then count as the
  // nodes.
  std::optional<int64_t> processors;
  std::vector<v1::Queue> queues;  // Only their names and weights.
  std::vector<QueueSetting> queue_settings;
  std::vector<JobBatch> batches;
  std::vector<PlannedReservation> reservations;
  bool ignores_reservations = false;  // Their nodes are measured, but not reserved.
  Policy policy = WithArmadaClasses({});
  Distribution start_delay;     // Added to each job's run time.
  Distribution resubmit_delay;  // From a preemption until the job is submitted again.
  uint64_t seed = 1;
  bool asks_for_estimates = false;          // For each job that has to wait. That takes time.
  std::vector<std::string> counted_levels;  // See LayoutMeter.
  std::vector<std::string> warnings;
};

// The spec that every reader starts from: a dummy command in the default queue.
v1::JobSpec BaseSpec();

}  // namespace berth::sim
