// What a pod's status means for its run.
#pragma once

#include <optional>

#include "berth/v1/types.pb.h"
#include "compat/kubernetes/objects.pb.h"
#include "pod/pod_spec.h"

namespace berth::kubernetes {

inline bool HasEnded(const kube::PodStatus& status) {
  return status.phase() == "Succeeded" || status.phase() == "Failed";
}

// The init containers first.
std::vector<const kube::ContainerStatus*> ContainersOf(const kube::PodStatus& status);

// That of its first container, to the second; 0 if none has started.
int64_t StartTimeOf(const kube::PodStatus& status);

v1::RunEnd MakeEnd(v1::Cause cause, std::string_view message, bool node_fault = false);

// For a pod that has ended, or is being deleted. It has neither times nor output.
v1::RunEnd EndOf(const kube::Pod& pod);

// What keeps a container from starting, and is the job's own fault.
struct Hindrance {
  v1::RunEnd end;
  bool may_pass = false;
  bool may_have_passed = false;  // The kubelet says the same while a further pull goes well.
};
std::optional<Hindrance> HindranceOf(const kube::PodStatus& status);

// What the status says of a pod that does not start; may be empty.
std::string WhyPending(const kube::PodStatus& status);

}  // namespace berth::kubernetes
