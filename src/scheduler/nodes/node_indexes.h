// The indexes by which a search finds suitable nodes without visiting all nodes of a pool.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "scheduler/nodes/capacity_index.h"
#include "scheduler/nodes/gpu_packer.h"

namespace berth::scheduler {

// One pool's usable nodes, sorted by what they have left, and a list of the nodes on which
// resources were freed most recently.
class NodeIndexes {
 public:
  static constexpr size_t kFreedKept = 2048;
  // Up to this many nodes, looking at each is quicker than searching an index.
  static constexpr size_t kFewNodes = 32;

  // Remove a node before its description changes, and add it again afterwards.
  void Add(NodeState& node);
  void Remove(NodeState& node);
  // Call this after any change to the node, and after Add.
  void Update(NodeState& node);

  // The nodes without GPUs, by unreserved CPU and memory.
  const CapacityIndex& plain() const { return plain_; }
  // The nodes with GPUs, by unreserved GPUs and CPU.
  const CapacityIndex& with_gpus() const { return with_gpus_; }
  // The nodes with a reservation, by free CPU and memory, reserved or not.
  const CapacityIndex& reserved() const { return reserved_; }
  // The nodes whose machines have terminating runs, by the CPU and memory left once those are gone.
  const CapacityIndex& terminating() const { return terminating_; }
  // Those of terminating() that have GPUs, by GPUs and CPU.
  const CapacityIndex& terminating_with_gpus() const { return terminating_with_gpus_; }
  GpuPacker& packer() { return packer_; }
  bool has_gpu_nodes() const { return !packer_.empty(); }
  size_t size() const { return size_; }

  // The free CPU of all usable nodes, in thousandths. A gang that needs more cannot start.
  int64_t SpareCpu(bool with_reserved) const {
    return unreserved_cpu_ + (with_reserved ? reserved_cpu_ : 0);
  }

  // Appends the node to the list of freed nodes, unless it is among those that no pass has seen.
  void NoteFreed(NodeState& node);
  // How many nodes have been appended so far.
  uint64_t freed_count() const { return freed_count_; }
  // The value of freed_count() when the latest pass began. Whoever notes that a job does not fit
  // must note this count, because a node that no pass has seen can be freed again unnoticed.
  uint64_t freed_seen() const { return freed_seen_; }
  void MarkFreedSeen() { freed_seen_ = freed_count_; }
  bool HasUnseenFreed() const { return freed_seen_ != freed_count_; }
  // The nodes that have been freed since freed_count() had this value, some perhaps twice. Nothing
  // if they are more than `most`, which is at most kFreedKept: the caller must consider all nodes.
  std::optional<std::span<NodeState* const>> FreedSince(uint64_t freed_count, size_t most) const {
    if (freed_count_ - freed_count > most) return std::nullopt;
    return std::span(freed_).last(freed_count_ - freed_count);
  }

 private:
  void Reindex(NodeState& node, const NodeState::Indexed& entries);

  CapacityIndex plain_;
  CapacityIndex with_gpus_;
  CapacityIndex reserved_;
  CapacityIndex terminating_;
  CapacityIndex terminating_with_gpus_;
  GpuPacker packer_;
  size_t size_ = 0;
  int64_t unreserved_cpu_ = 0;
  int64_t reserved_cpu_ = 0;

  std::vector<NodeState*> freed_;  // The most recent ones, oldest first.
  uint64_t freed_count_ = 0;
  uint64_t freed_seen_ = 0;
};

}  // namespace berth::scheduler
