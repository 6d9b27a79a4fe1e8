// Sets up what the containers of one run share on a host: a network, IPC, a host name and volumes.
// The container helper calls these.
#pragma once

#include "agent/host/containers/container_config.h"

namespace berth {

// Moves this process into new namespaces, except where the pod asks for the host's, and creates the
// volumes and the /etc files in `folder`. The mounts and the network vanish when this process and
// its containers have exited.
//
// With slirp4netns installed, the pod can reach whatever the host can, except the host's loopback.
// Without it, the pod has only a loopback of its own.
Status EnterPodNamespaces(const kube::PodSpec& pod, const std::string& host_name,
                          const PodFolder& folder, const std::vector<std::string>& environment);

// Mounts a writable overlay of the image as the bundle's "rootfs". Changes the working directory.
Status MountRoot(const Image& image, const Path& bundle);

}  // namespace berth
