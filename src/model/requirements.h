#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/time.h"
#include "berth/stored/events.pb.h"
#include "model/resources.h"

namespace berth {

inline constexpr std::string_view kDefaultPool = "default";
inline constexpr const char* kDefaultNamespace = "default";
// Labels that every node has.
inline constexpr std::string_view kNodeLabel = "berth/node";
inline constexpr std::string_view kExecutorLabel = "berth/executor";
inline constexpr std::string_view kGpuModelLabel = "gpu-model";

// All that decides where and when a job can run, other than whose it is.
struct Requirements {
  static Requirements Of(const stored::Template& shared);

  // What a run reserves on a node of this capacity.
  int64_t MemoryOn(const Resources& capacity) const {
    return resources.memory_bytes > 0 ? resources.memory_bytes : DefaultMemoryOn(capacity);
  }
  Resources On(const Resources& capacity) const;

  // The first resource of which a node has too little left, counting its GPUs as one amount. Lives
  // as long as this object.
  std::optional<std::string_view> Shortage(const Resources& capacity,
                                           const Resources& allocated) const;

  Resources resources;  // Of the node. No memory means the node's memory per CPU.
  int32_t urgency = 0;  // Of its class.
  bool preemptible = false;
  bool survives_preemption = false;
  bool is_guest = false;     // See stored::Template.
  Duration time_limit{};     // Zero for none.
  std::string key;           // Equal requirements, and only those, have equal keys.
  Resources floating;        // Of the pool.
  ReservedAmounts reserved;  // On top of `resources`.
  std::string class_name;
  std::string launched_by;
  std::string needs_kubernetes;  // For which fields; empty if it does not.
  std::string_view needs_host;   // For which of its settings; empty if it does not.
  v1::Constraints constraints;
  // Only for work with an image.
  struct Pod {
    bool is_whole = false;        // Each process has an image.
    std::string needs_container;  // As `needs_kubernetes`.
    std::vector<std::string> privileges;
    std::string queue;
    std::string in_namespace;
  };
  std::shared_ptr<const Pod> pod;
  std::string filter_key;  // Where these are equal, so are the results of Admits and Offers.

 private:
  int64_t DefaultMemoryOn(const Resources& capacity) const;
};

bool NamesImage(const v1::JobSpec& spec);

std::string_view PoolOf(const v1::NodeSpec& node);
std::optional<std::string_view> LabelOf(const v1::NodeSpec& node, std::string_view key);

// Whether a node takes this kind of work, whatever its size.
bool Admits(const v1::NodeSpec& node, const Requirements& needs);
// Why it does not, in words that fit any number of nodes: "no label zone=a".
std::string ExplainRefusal(const v1::NodeSpec& node, const Requirements& needs);
// Whether it has some of each resource that is needed.
bool Offers(const Resources& capacity, const Requirements& needs);

// Whether NodeSpec.allows covers it.
bool Allows(const google::protobuf::RepeatedPtrField<std::string>& allows,
            std::string_view privilege);

// Where a job of this queue has its pod, if it asks for `asked`, which may be empty. Nothing if the
// namespace is not open to it.
std::optional<std::string> NamespaceFor(const v1::KubernetesNode& node, std::string_view queue,
                                        const std::string& asked);

inline constexpr std::string_view kNoImages = "no support for images";

// "key=value:NoSchedule".
std::string FormatTaint(const v1::Taint& taint);

}  // namespace berth
