// What a pod can ask for to reach beyond itself. An agent refuses each unless it allows it.
#pragma once

#include <set>

#include "compat/armada/job.pb.h"
#include "pod/pod_spec.h"

namespace berth {

// Each as NodeSpec.allows spells it.
inline constexpr const char* kHostPaths = "host-paths";
inline constexpr const char* kHostNamespaces = "host-namespaces";
inline constexpr const char* kPrivileged = "privileged";
inline constexpr const char* kServiceAccount = "service-account=";

// What lies outside the "baseline" of Kubernetes' Pod Security Standards, and a little more.
std::set<std::string> PrivilegesOf(const api::JobSubmitRequestItem& item);

// Looks at the payload itself, because a client can put anything in JobSpec.privileges.
Status CheckPrivileges(const v1::JobSpec& spec,
                       const google::protobuf::RepeatedPtrField<std::string>& allows);

// "NET_ADMIN", from any way to write it.
std::string CapabilityName(std::string_view written);

// What a container has without asking.
inline constexpr auto kUsualCapabilities = std::to_array<std::string_view>(
    {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE",
     "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"});

}  // namespace berth
