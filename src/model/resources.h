#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "berth/v1/types.pb.h"

namespace berth {

inline constexpr std::string_view kCpu = "cpu";
inline constexpr std::string_view kMemory = "memory";
inline constexpr std::string_view kEphemeralStorage = "ephemeral-storage";

struct Resources {
  int64_t cpu_millis = 0;
  int64_t memory_bytes = 0;
  std::vector<std::pair<std::string, int64_t>> named;  // Sorted by name, without zeros.

  static Resources From(const v1::Resources& message);
  v1::Resources ToMessage() const;

  // Also takes kCpu and kMemory.
  int64_t Amount(std::string_view name) const;

  // Calls `visit(name, amount)` for CPU, memory and each named resource.
  template <class Visit>
  void ForEach(Visit visit) const {
    visit(kCpu, cpu_millis);
    visit(kMemory, memory_bytes);
    for (const auto& [name, amount] : named) visit(std::string_view(name), amount);
  }

  // `times` is -1 to subtract.
  void Add(const Resources& other, int64_t times = 1);

  auto operator<=>(const Resources&) const = default;
};

// The largest fraction that `used` is of any resource in `total`.
double DominantShare(const Resources& used, const Resources& total);

// "2 CPUs", "4Gi of memory", "3 of licence".
std::string FormatAmount(std::string_view resource, int64_t amount);
// "2 CPUs, 4Gi of memory", leaving out zeros.
std::string FormatResources(const Resources& resources);

// What decides where a job can run. Jobs with equal requirements share a shape.
struct Requirements {
  Resources resources;  // No memory means the node's memory per CPU.
  bool has_image = false;

  static Requirements Of(const v1::JobSpec& spec);

  // What a run reserves on a node of this capacity.
  int64_t MemoryOn(const Resources& capacity) const;

  // The first resource of which a node has too little left. Lives as long as this object.
  std::optional<std::string_view> Shortage(const Resources& capacity,
                                           const Resources& allocated) const;

  auto operator<=>(const Requirements&) const = default;
};

}  // namespace berth
