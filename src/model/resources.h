// Amounts of CPU, memory, GPUs and named resources, and their formatting.
#pragma once

#include <array>
#include <bit>
#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "berth/v1/types.pb.h"

namespace berth {

inline constexpr std::string_view kCpu = "cpu";
inline constexpr std::string_view kMemory = "memory";
// What a limit names in place of a resource, to count the jobs that run.
inline constexpr std::string_view kRunningJobs = "jobs";
inline constexpr std::string_view kGpu = "gpu";
inline constexpr std::string_view kEphemeralStorage = "ephemeral-storage";

// GPUs are counted in thousandths.
inline constexpr int kWholeGpu = 1000;

// A set of a node's GPUs. Bit N stands for the device with index N.
using Devices = uint64_t;

template <class Visit>
void ForEachDevice(Devices devices, Visit visit) {
  for (; devices != 0; devices &= devices - 1) visit(std::countr_zero(devices));
}

// The thousandths that a run takes of each of its GPUs: 500 for half a GPU, and 1000 for two GPUs.
inline int PerDevice(int64_t gpu_millis) {
  return gpu_millis < kWholeGpu ? static_cast<int>(gpu_millis) : kWholeGpu;
}

// The amounts of a run that can depend on its node. See Requirements::AmountsOn.
struct NodeAmounts {
  int64_t cpu_millis = 0;
  int64_t memory_bytes = 0;
  int64_t gpu_millis = 0;

  bool operator==(const NodeAmounts&) const = default;
};

// The members of NodeAmounts, with the names of their resources.
inline constexpr std::array<std::pair<std::string_view, int64_t NodeAmounts::*>, 3> kNodeAmounts = {
    {{kCpu, &NodeAmounts::cpu_millis},
     {kMemory, &NodeAmounts::memory_bytes},
     {kGpu, &NodeAmounts::gpu_millis}}};

struct Resources {
  using Named = std::vector<std::pair<std::string, int64_t>>;

  int64_t cpu_millis = 0;
  int64_t memory_bytes = 0;
  Named named;  // Sorted by name, without zeros.
  int64_t gpu_millis = 0;

  static Resources From(const v1::Resources& message);
  v1::Resources ToMessage() const;
  NodeAmounts WithoutNamed() const { return {cpu_millis, memory_bytes, gpu_millis}; }

  // The amount of a named resource, or of kCpu, kMemory or kGpu. It is 0 for an unknown name.
  int64_t Amount(std::string_view name) const;

  // Calls `visit(name, amount)` for CPU, memory, GPUs and each named resource.
  template <class Visit>
  void ForEach(Visit visit) const {
    visit(kCpu, cpu_millis);
    visit(kMemory, memory_bytes);
    visit(kGpu, gpu_millis);
    for (const auto& [name, amount] : named) visit(std::string_view(name), amount);
  }

  // `times` is -1 to subtract.
  void Add(const Resources& other, int64_t times = 1) {
    Add(other.WithoutNamed(), other.named, times);
  }
  void Add(const NodeAmounts& amounts, const Named& others, int64_t times) {
    cpu_millis += amounts.cpu_millis * times;
    memory_bytes += amounts.memory_bytes * times;
    gpu_millis += amounts.gpu_millis * times;
    for (const auto& [name, amount] : others) AddNamed(name, amount * times);
  }
  void AddNamed(const std::string& name, int64_t amount);
  // Raises each amount to that of `other`, where that is greater.
  void RaiseTo(const Resources& other);
  bool FitsIn(const Resources& other) const;

  auto operator<=>(const Resources&) const = default;
};

// Amounts from the parts of a node that are reserved for queues, by queue. See v1::Reserved.
using ReservedAmounts = std::map<std::string, Resources>;

// The largest fraction that `used` is of any resource in `total`.
double DominantShare(const Resources& used, const Resources& total);

// "2 CPUs", "4Gi of memory", "0.5 GPUs", "3 of licence".
std::string FormatAmount(std::string_view resource, int64_t amount);
// "2 CPUs, 4Gi of memory", leaving out zeros.
std::string FormatResources(const Resources& resources);

}  // namespace berth
