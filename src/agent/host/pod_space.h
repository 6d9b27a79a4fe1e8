// What the containers of one run share on a host: a network, IPC, a host name and volumes.
#pragma once

#include "agent/host/container_config.h"

namespace berth {

// Moves this process into new namespaces, apart from those of the host that the pod asks for, and
// fills the folder. Mounts and network go when it and its containers have exited. With slirp4netns
// the pod reaches what the host does, but not the host's loopback; without, it has only its own.
Status EnterPodSpace(const kube::PodSpec& pod, const std::string& host_name,
                     const PodFolder& folder, const std::vector<std::string>& environment);

// A writable layer over the image, as the "rootfs" of the bundle.
Status MountRoot(const Image& image, const Path& bundle);

}  // namespace berth
