#pragma once

#include <array>
#include <optional>
#include <vector>

#include "scheduler/nodes/capacity_index.h"
#include "scheduler/nodes/gpu_packer.h"

namespace berth::scheduler {

// One pool's usable nodes, by what they have left, and the last few that gained room.
class NodeIndexes {
 public:
  static constexpr size_t kFreedKept = 32;

  // Keep these for a node from its description until its next.
  void Add(NodeState& node);
  void Remove(NodeState& node);
  // After any change to a node.
  void Update(NodeState& node);

  // By CPU and memory, of the open room of nodes without GPUs.
  const CapacityIndex& plain() const { return plain_; }
  // By GPUs and CPU, of the open room of the others.
  const CapacityIndex& with_gpus() const { return with_gpus_; }
  // By CPU and memory: the free room of nodes with a hold, and the later room of those where runs
  // are leaving.
  const CapacityIndex& reserved() const { return reserved_; }
  const CapacityIndex& terminating() const { return terminating_; }
  // The latter again by GPUs and CPU, for the nodes with GPUs.
  const CapacityIndex& terminating_with_gpus() const { return terminating_with_gpus_; }
  GpuPacker& packer() { return packer_; }

  // No gang that needs more can start, with reserved room and without.
  int64_t SpareCpu(bool with_reserved) const {
    return unreserved_cpu_ + (with_reserved ? reserved_cpu_ : 0);
  }

  void NoteFreed(NodeState& node);
  uint64_t freed_count() const { return freed_count_; }
  // How many of them a pass has taken in.
  uint64_t freed_seen() const { return freed_seen_; }
  void MarkFreedSeen() { freed_seen_ = freed_count_; }
  bool HasUnseenFreed() const { return freed_seen_ != freed_count_; }
  // The nodes that have grown after so many growths, if they are few.
  std::optional<std::span<NodeState* const>> FreedSince(std::optional<uint64_t> freed_count) const {
    if (!freed_count || freed_count_ - *freed_count > kFreedKept) return std::nullopt;
    return std::span(freed_).last(freed_count_ - *freed_count);
  }

 private:
  void Reindex(NodeState& node, const NodeState::Indexed& entries);

  CapacityIndex plain_;
  CapacityIndex with_gpus_;
  CapacityIndex reserved_;
  CapacityIndex terminating_;
  CapacityIndex terminating_with_gpus_;
  GpuPacker packer_;
  int64_t unreserved_cpu_ = 0;
  int64_t reserved_cpu_ = 0;

  std::vector<NodeState*> freed_;  // The latest.
  uint64_t freed_count_ = 0;
  uint64_t freed_seen_ = 0;
};

}  // namespace berth::scheduler
