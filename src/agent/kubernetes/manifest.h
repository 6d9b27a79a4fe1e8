// A launch as Kubernetes objects.
#pragma once

#include "agent/kubernetes/settings.h"
#include "base/ids.h"
#include "compat/armada/job.pb.h"
#include "compat/kubernetes/objects.pb.h"
#include "pod/pod_spec.h"

namespace berth::kubernetes {

// It says which berth cluster and executor made the pod. The agent changes no pod without its own.
inline constexpr const char* kOwnerLabel = "berth/owner";

std::string OwnerMark(const std::string& cluster_id, const std::string& executor);

// kNotFound means that there can be no such namespace. Any other error is a refusal.
Result<kube::Pod> MakePod(const agent::Launch& launch, const v1::NodeSpec& node,
                          const Settings& settings, const std::string& owner_mark);

// Also for a pod of Armada's or of another berth, so check the owner.
std::optional<RunId> RunOf(const kube::Pod& pod);

// Whose job it is.
std::string UserOf(const kube::Pod& pod);

// The services and ingresses of a pod from MakePod. It carries them, so that a restarted agent can
// go on making them.
api::Job ExposureOf(const kube::Pod& pod);

}  // namespace berth::kubernetes
