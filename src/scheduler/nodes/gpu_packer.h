#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <functional>
#include <map>
#include <vector>

#include "base/strings.h"
#include "scheduler/nodes/node_filter.h"

namespace berth::scheduler {

// Chooses among one pool's nodes with GPUs, so that few GPUs end up where no job can use them. A
// placement costs the rise in two kinds of waste:
//
// - free GPU that the commonest jobs so far could not use, because it is in too small pieces or on
//   a node that they do not fit (the measure of Weng et al., "Beware of Fragmentation", 2023);
// - free GPU that the node's free CPUs and memory could not feed, at the average need per GPU.
//
// Costs are kept for each kind of job, and worked out again only for the nodes that have changed.
class GpuPacker {
 public:
  struct Choice {
    float cost = 0;
    Devices gpus = 0;
  };

  void Add(NodeState& node);
  void Remove(const NodeState& node);
  // Its open room, or whether it can be used, has changed.
  void Touch(const NodeState& node);
  bool empty() const { return slot_of_.empty(); }

  // Learns from a job that has started.
  void Observe(const NodeRequest& request);

  // The portion must fit.
  Choice Choose(const Available& available, const NodeRequest& request) const;
  // The node whose open room takes the job at the least cost, or null.
  NodeState* Best(const Requirements& needs, const NodeFilter& filter);

 private:
  using Size = std::array<int64_t, 3>;  // CPU, memory and GPU.
  struct Common {
    Size size;
    double weight = 0;
  };
  struct Slot {
    NodeState* node = nullptr;
    int64_t largest_ask = -1;  // Of GPU; negative if the node takes no work.
    uint64_t changed_at = 0;
    size_t state = 0;  // Equal for nodes of one size with equal room.
  };
  struct Costs {
    std::vector<float> by_slot;
    uint64_t seen = 0;  // Changes up to here.
  };
  struct Left;

  double Waste(const Left& left) const;
  void Learn();
  void CatchUp(const Requirements& needs, const NodeFilter& filter, Costs& costs);

  std::vector<Slot> slots_;
  absl::flat_hash_map<NodeId, size_t> slot_of_;
  // The slots of the latest changes, the last of which has the number `changes_`.
  std::vector<size_t> changed_;
  uint64_t changes_ = 0;
  StringMap<Costs> costs_;

  std::map<Size, double> seen_;
  int64_t observed_ = 0;
  int64_t learn_at_ = 1;
  std::vector<Common> common_;
  double gpu_per_cpu_ = 0;
  double gpu_per_byte_ = 0;
};

}  // namespace berth::scheduler
