// Which Kubernetes namespace a job's pod goes to.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "berth/v1/types.pb.h"

namespace berth {

inline constexpr const char* kDefaultNamespace = "default";

// The namespace for a job of this queue that asks for `asked`, which may be empty. Nothing if the
// node does not open it to that queue.
std::optional<std::string> NamespaceFor(const v1::KubernetesNode& node, std::string_view queue,
                                        const std::string& asked);

}  // namespace berth
