// Placement on nodes with GPUs, which aims to keep fragmentation low.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <functional>
#include <map>
#include <vector>

#include "base/strings.h"
#include "scheduler/nodes/node_filter.h"

namespace berth::scheduler {

// Chooses among one pool's nodes with GPUs, so that few GPUs end up where no job can use them. The
// cost of a placement is the rise in two kinds of waste:
//
// - free GPU capacity that the most common jobs so far could not use, because its pieces are too
//   small, or because they do not fit its node (Weng et al., "Beware of Fragmentation", 2023);
// - free GPU capacity for which the node has too few CPUs or too little memory left, going by what
//   jobs need for each GPU on average.
//
// Costs are cached for each set of requirements, and recomputed only for nodes that have changed.
class GpuPacker {
 public:
  struct Choice {
    float cost = 0;
    Devices gpus = 0;
  };

  void Add(NodeState& node);
  void Remove(const NodeState& node);
  // Call this when the node's unreserved resources or its GPU share have changed, or whether it is
  // usable.
  void Touch(const NodeState& node);
  bool empty() const { return slot_of_.empty(); }

  // Adds a job that has started to the statistics by which waste is judged.
  void Observe(const NodeRequest& request);
  // What those jobs have needed for each GPU. Zero until one has started.
  const GpuShare& demand() const { return demand_; }

  // The best devices for the request on one node, and their cost. The request must fit.
  Choice Choose(const Available& available, const NodeRequest& request) const;
  // The node whose unreserved resources hold the job at the least cost, or null. See Horizon for
  // `beside_gpus`.
  NodeState* Best(const Requirements& needs, const NodeFilter& filter, bool beside_gpus);

 private:
  using Size = std::array<int64_t, 3>;  // CPU, memory and GPU.
  // One of the most common sizes of job. The weights add up to 1.
  struct CommonSize {
    Size size;
    double weight = 0;
  };
  struct Slot {
    // False only if the job does not fit. It does not look at the node, which is a cache miss.
    bool MayHold(const Resources& size, bool beside_gpus) const {
      const auto& [cpu_millis, memory_bytes] = beside_gpus ? beside : unreserved;
      return size.gpu_millis <= largest_request && size.cpu_millis <= cpu_millis &&
             size.memory_bytes <= memory_bytes;
    }

    NodeState* node = nullptr;
    int64_t largest_request = -1;  // The largest GPU request that fits; -1 if the node is unusable.
    // CPU and memory: what is unreserved, and what of that is not kept for the free GPUs.
    std::pair<int64_t, int64_t> unreserved;
    std::pair<int64_t, int64_t> beside;
    uint64_t changed_at = 0;
    size_t state = 0;  // A hash of the node's capacity and its unreserved resources.
  };
  struct Costs {
    std::vector<float> by_slot;
    uint64_t seen = 0;  // The value of `changes_` when the costs were last updated.
  };
  struct Remaining;

  double Waste(const Remaining& left) const;
  void Learn();
  void UpdateCosts(const Requirements& needs, const NodeFilter& filter, bool beside_gpus,
                   Costs& costs);

  std::vector<Slot> slots_;
  absl::flat_hash_map<NodeId, size_t> slot_of_;
  // The slots of the latest changes, the last of which has the number `changes_`.
  std::vector<size_t> changed_;
  uint64_t changes_ = 0;
  StringMap<Costs> costs_;

  // How many jobs of each size have started. Old jobs count less.
  std::map<Size, double> seen_;
  int64_t observed_ = 0;
  int64_t learn_at_ = 1;
  std::vector<CommonSize> common_;
  GpuShare demand_;
  double gpu_per_cpu_ = 0;
  double gpu_per_byte_ = 0;
};

}  // namespace berth::scheduler
