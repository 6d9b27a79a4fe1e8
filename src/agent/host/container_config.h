// What runc is told about one container.
#pragma once

#include "agent/host/images.h"
#include "berth/agent/containers.pb.h"
#include "pod/pod_spec.h"

namespace berth {

// Where the helper has put what the containers of a run share.
struct PodFolder {
  Path Bundle(int index) const { return path / fmt::format("container-{}", index); }
  Path Script(int index) const { return Bundle(index) / "script"; }
  Path Volume(int index) const { return path / fmt::format("volume-{}", index); }
  Path SharedMemory() const { return path / "shm"; }
  Path Etc() const { return path / "etc"; }

  Path path;
};

// `index` is as for ProcessAt, and `pod` is empty for a job that came without one. The container
// has its helper's network, IPC and host name. Privileges must have been checked.
Result<oci::Runtime> ConfigureContainer(const agent::ContainerPlan& plan, const kube::PodSpec& pod,
                                        int index, const Image& image, const PodFolder& folder);

}  // namespace berth
