// A shape in one pool, and the record that spares it from being tried again in vain.
#pragma once

#include <memory>
#include <optional>

#include "scheduler/feasibility/layout.h"
#include "scheduler/feasibility/shape.h"
#include "scheduler/feasibility/timeline.h"
#include "scheduler/nodes/node_indexes.h"

namespace berth::scheduler {

struct ShapeState;

// A shape did not fit. It cannot fit until nodes have freed enough for the missing members.
struct FitFailure {
  uint64_t freed_seen = 0;  // See NodeIndexes.
  int64_t missing = 1;
  // The terms on which it was tried. The record does not hold for a job with a shorter or better
  // prediction, which may backfill more or end before a window, or for one that may leave less for
  // GPUs.
  Duration predicted = Duration::max();
  bool is_predicted_well = false;
  GpuRule beside_gpus = GpuRule::kNone;
  Duration before_window{};  // See WindowAccess::LeastTime.
  uint64_t config_version = 0;
};

// A shape in one of the pools where it could fit.
struct PoolShape {
  // A Shape::Part, with the nodes of this pool that match its constraints.
  struct Part {
    const Requirements* needs = nullptr;
    int64_t count = 1;
    NodeFilter* filter = nullptr;
    const NodeFilter::Nodes* admitted = nullptr;
    mutable int64_t least_memory = 0;  // Read it through LeastMemory.
  };

  // Bounds on the size of the whole shape. They differ if what a member gets depends on its node.
  // They follow the nodes when they are read, so that a node of a new size costs nothing for the
  // shapes that are not tried.
  const Resources& least() const { return Measured().least_size; }
  const Resources& most() const { return Measured().most_size; }
  int64_t LeastMemory(const Part& part) const {
    Measured();
    return part.least_memory;
  }

  std::optional<FitFailure> failure;
  absl::InlinedVector<Part, 1> parts;
  const Shape* shape = nullptr;
  ShapeState* shape_state = nullptr;
  Pool* pool = nullptr;
  Resources pending;  // What a waiting job of this shape adds to the demand of its account.
  bool fits_without_gpus = false;  // It is a single job, and a node without GPUs could hold it.
  bool names_reservation = false;

  // These cache whether the usable nodes could hold the shape if they were empty, and the rule
  // under which all nodes could beside their idle GPUs, each with the Pool::config_version for
  // which it holds.
  bool fits_when_empty = false;
  GpuRule gpu_rule = GpuRule::kNone;
  uint64_t fits_when_empty_version = 0;
  Time fits_when_empty_until = Time::max();  // From then on, a window may rule out a node.
  uint64_t gpu_rule_version = 0;
  // LayoutSearch's cache, and the Pool::config_version for which it holds.
  mutable std::shared_ptr<const LayoutGoal> layout_goal;
  mutable uint64_t layout_goal_version = 0;
  size_t next_node = 0;  // Where the next search for an offer starts.

 private:
  const PoolShape& Measured() const;

  mutable uint64_t sizes_version = 0;  // The sum of the filters' versions.
  mutable Resources least_size;
  mutable Resources most_size;
};

// False if the nodes that have been freed since the failure cannot make up for it, on any terms. It
// takes those nodes into the record, so that they are not looked at again.
bool MayFit(const PoolShape& pool_shape, std::optional<FitFailure>& failure);

}  // namespace berth::scheduler
