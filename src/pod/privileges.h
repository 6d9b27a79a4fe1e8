// The privileges with which a pod can reach outside its sandbox. An agent refuses a job that needs
// one, unless the agent was started with the matching --allow.
#pragma once

#include <set>

#include "compat/armada/job.pb.h"
#include "pod/pod_spec.h"

namespace berth {

// The privileges' names, as in --allow and NodeSpec.allows. An account's name follows the last.
inline constexpr const char* kHostPaths = "host-paths";
inline constexpr const char* kHostNamespaces = "host-namespaces";
inline constexpr const char* kPrivileged = "privileged";
inline constexpr const char* kServiceAccount = "service-account=";

// The privileges that the item needs: for whatever lies outside the "baseline" level of Kubernetes'
// Pod Security Standards, for a service account other than the default, and for dangerous volumes
// and ingress annotations.
std::set<std::string> PrivilegesOf(const api::JobSubmitRequestItem& item);

// Fails with kPermissionDenied if the job needs a privilege that is not in `allows`. It inspects
// the payload itself, because a client can put anything in JobSpec.privileges.
Status CheckPrivileges(const v1::JobSpec& spec,
                       const google::protobuf::RepeatedPtrField<std::string>& allows);

// Normalizes a capability's name: "cap_net_admin" becomes "NET_ADMIN".
std::string CapabilityName(std::string_view written);

// The capabilities that a container has without asking for any.
inline constexpr auto kDefaultCapabilities = std::to_array<std::string_view>(
    {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE",
     "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"});

}  // namespace berth
