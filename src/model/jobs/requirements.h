// What a job needs in order to run, in the form that scheduling uses.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/time.h"
#include "berth/node_requirements.pb.h"
#include "berth/stored/events.pb.h"
#include "model/resources.h"

namespace berth {

inline constexpr std::string_view kDefaultPool = "default";

// Every node has these two labels.
inline constexpr std::string_view kNodeLabel = "berth/node";
inline constexpr std::string_view kExecutorLabel = "berth/executor";
inline constexpr std::string_view kGpuModelLabel = "gpu-model";

// Everything that decides where and when a job can run, apart from its queue and its owner.
struct Requirements {
  static Requirements Of(const stored::Template& shared);

  const v1::Constraints& constraints() const { return of_node.constraints(); }

  // Whether the job may use resources that are kept for others, because it can be preempted when
  // they are needed, and is then queued again.
  bool MayBorrow() const { return preemptible && survives_preemption; }

  // The memory that a run gets on a node of this capacity. A job that names none gets the same
  // fraction of the node's memory as of its CPUs: 2 of 8 CPUs come with 8Gi of 32Gi.
  int64_t MemoryOn(const Resources& capacity) const {
    return resources.memory_bytes > 0 ? resources.memory_bytes : DefaultMemoryOn(capacity);
  }
  // `resources`, with that amount of memory.
  Resources On(const Resources& capacity) const;
  // The first resource of which a node has too little left. It counts a node's GPUs as one amount.
  // The name lives as long as this object.
  std::optional<std::string_view> Shortage(const Resources& capacity,
                                           const Resources& allocated) const;

  Resources resources;  // Taken from the node. The memory is 0 if the job names none.
  int32_t urgency = 0;  // Of its priority class.
  bool preemptible = false;
  bool survives_preemption = false;  // It is queued again after a preemption.
  Duration time_limit{};             // Zero for none.
  std::string key;                   // Equal requirements, and only those, have equal keys.
  Resources floating;                // Taken from the pool.
  ReservedAmounts reserved;          // Taken from the node, on top of `resources`.
  std::string class_name;
  NodeRequirements of_node;
  std::string node_key;  // `of_node`, serialized.

 private:
  int64_t DefaultMemoryOn(const Resources& capacity) const;
};

bool NamesImage(const v1::JobSpec& spec);

std::string_view PoolOf(const v1::NodeSpec& node);
// Also knows kNodeLabel and kExecutorLabel.
std::optional<std::string_view> LabelOf(const v1::NodeSpec& node, std::string_view key);

// Whether the entries of NodeSpec.allows cover a privilege. "service-account=*" covers
// "service-account=ci".
bool Allows(const google::protobuf::RepeatedPtrField<std::string>& allows,
            std::string_view privilege);

// "key=value:NoSchedule".
std::string FormatTaint(const v1::Taint& taint);

}  // namespace berth
