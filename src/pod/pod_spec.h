// Kubernetes pod specs as job specs. Errors start with the path of a field.
#pragma once

#include <span>
#include <string>

#include "berth/v1/types.pb.h"
#include "compat/kubernetes/pod.pb.h"
#include "model/resources.h"
#include "pod/paths.h"

namespace berth {

namespace kube = k8s::io::api::core::v1;
using Quantities =
    google::protobuf::Map<std::string, k8s::io::apimachinery::pkg::api::resource::Quantity>;

inline constexpr const char* kNvidiaGpu = "nvidia.com/gpu";

// A resource's name in Kubernetes, and back.
std::string KubernetesResource(std::string_view own);
std::string OwnResource(std::string_view in_kubernetes);
// How many of Resources' units make one of Kubernetes'.
inline int64_t UnitsOf(std::string_view own) { return own == kCpu || own == kGpu ? 1000 : 1; }
// Exact: "250m", "2", "512Mi".
std::string FormatQuantity(std::string_view own, int64_t amount);

Result<Resources> ReadQuantities(const Quantities& quantities);

// Passes over what berth cannot count.
Resources KnownQuantities(const Quantities& quantities);

// An init container that goes on beside the others.
inline bool IsSidecar(const kube::Container& init) { return init.restartpolicy() == "Always"; }

// What the containers need side by side, or more if one init container does.
Resources RequestsOf(const kube::PodSpec& pod);

// Fills in the processes, requests, constraints, class and time limits, and lists the fields that
// a host cannot honour. Each container gets the `variables` (NAME=value, with placeholders) that it
// does not set itself.
Status ReadPodSpec(const kube::PodSpec& pod, std::span<const std::string> variables,
                   v1::JobSpec& spec);

// What a pod spec can say of a job that came without one, but for its variables.
kube::PodSpec SketchPodSpec(const v1::JobSpec& spec);

// Adds a name to JobSpec.needs_kubernetes or ignored_on_hosts, unless it is there.
void NoteField(const std::string& name, google::protobuf::RepeatedPtrField<std::string>& names);

}  // namespace berth
