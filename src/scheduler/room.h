#pragma once

#include <absl/container/inlined_vector.h>

#include "model/resources.h"
#include "model/state.h"

namespace berth {

// What one member needs of one node. `memory_bytes` replaces that of `resources`, because a job
// that names none needs a different amount on each node.
struct Portion {
  const Resources& resources;
  int64_t memory_bytes;
};

// What is left of a node. Amounts go below zero if the node shrinks under its runs.
struct Room {
  static Room Of(const Resources& capacity, int64_t slots = kUnlimitedSlots);
  static Room Of(const Node::Description& node) { return Of(node.capacity, node.slots); }

  bool Fits(const Portion& portion) const {
    return portion.resources.cpu_millis <= amounts.cpu_millis &&
           portion.memory_bytes <= amounts.memory_bytes && slots > 0 &&
           ((portion.resources.gpu_millis == 0 && portion.resources.named.empty()) ||
            FitsRest(portion.resources));
  }
  // How many fit side by side.
  int64_t Count(const Portion& portion) const;
  bool IsOverdrawn() const;

  // For GPUs that fit: the fullest device that has room for a fraction, or the first whole ones.
  Devices ChooseDevices(int64_t gpu_millis) const;

  // `sign` is -1 to take, and 1 to give back.
  void Add(const Portion& portion, Devices devices, int sign);
  // Leaves the lesser of the two, for each resource and device.
  void Narrow(const Room& other);
  // Takes what there is of `held`, without going below zero.
  void Withhold(const Room& held);

  Resources amounts;
  absl::InlinedVector<int16_t, 8> gpus;  // The thousandths that are left of each device.
  int64_t slots = 0;                     // Each portion takes one.

 private:
  bool FitsRest(const Resources& resources) const;
  int64_t CountGpus(int64_t gpu_millis) const;
  void SumGpus();
};

}  // namespace berth
