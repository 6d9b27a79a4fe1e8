#include "pod/privileges.h"

#include "base/strings.h"
#include "pod/armada_job.h"

namespace berth {
namespace {

using Privileges = std::set<std::string>;

bool IsAmong(std::string_view word, std::span<const std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// Whether a security context, of a pod or of a container, weakens seccomp, AppArmor or SELinux, or
// asks for a Windows host process.
template <class Context>
bool WeakensConfinement(const Context& context) {
  constexpr auto kAllowedTypes = std::to_array<std::string_view>(
      {"", "container_t", "container_init_t", "container_kvm_t", "container_engine_t"});
  const kube::SELinuxOptions& selinux = context.selinuxoptions();
  return context.seccompprofile().type() == "Unconfined" ||
         context.apparmorprofile().type() == "Unconfined" ||
         context.windowsoptions().hostprocess() || !IsAmong(selinux.type(), kAllowedTypes) ||
         !selinux.user().empty() || !selinux.role().empty();
}

bool IsSafe(const kube::Sysctl& sysctl) {
  constexpr auto kSafe = std::to_array<std::string_view>(
      {"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports",
       "net.ipv4.ip_unprivileged_port_start", "net.ipv4.ping_group_range",
       "net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes",
       "net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_syncookies"});
  return IsAmong(sysctl.name(), kSafe);
}

template <class Container>
void AddContainerPrivileges(const Container& container, Privileges& privileges) {
  const kube::SecurityContext& context = container.securitycontext();
  const bool adds = std::ranges::any_of(context.capabilities().add(), [](const std::string& name) {
    return !IsAmong(CapabilityName(name), kDefaultCapabilities);
  });
  if (context.privileged() || adds || context.procmount() == "Unmasked" ||
      WeakensConfinement(context))
    privileges.insert(kPrivileged);
  for (const kube::ContainerPort& port : container.ports()) {
    if (port.hostport() != 0) privileges.insert(kHostNamespaces);
  }
  // A probe or hook that names a host makes the kubelet connect there, from the node's network.
  const auto names_host = [](const auto& handler) {
    return !handler.httpget().host().empty() || !handler.tcpsocket().host().empty();
  };
  if (names_host(container.livenessprobe().handler()) ||
      names_host(container.readinessprobe().handler()) ||
      names_host(container.startupprobe().handler()) ||
      names_host(container.lifecycle().poststart()) || names_host(container.lifecycle().prestop()))
    privileges.insert(kHostNamespaces);
}

void AddPodPrivileges(const kube::PodSpec& pod, Privileges& privileges) {
  for (const auto& container : pod.initcontainers()) AddContainerPrivileges(container, privileges);
  for (const auto& container : pod.containers()) AddContainerPrivileges(container, privileges);
  for (const auto& container : pod.ephemeralcontainers())
    AddContainerPrivileges(container.ephemeralcontainercommon(), privileges);
  if (pod.hostnetwork() || pod.hostpid() || pod.hostipc()) privileges.insert(kHostNamespaces);
  if (WeakensConfinement(pod.securitycontext()) ||
      !std::ranges::all_of(pod.securitycontext().sysctls(), IsSafe))
    privileges.insert(kPrivileged);
  for (const kube::Volume& volume : pod.volumes()) {
    // gitRepo and flexVolume make the kubelet run a program as root on the node.
    const kube::VolumeSource& source = volume.volumesource();
    if (source.has_hostpath() || source.has_gitrepo() || source.has_flexvolume())
      privileges.insert(kHostPaths);
  }
  for (const std::string& account : {pod.serviceaccountname(), pod.serviceaccount()}) {
    if (!account.empty() && account != "default") privileges.insert(kServiceAccount + account);
  }
}

}  // namespace

std::string CapabilityName(std::string_view written) {
  const std::string name = Upper(written);
  return name.starts_with("CAP_") ? name.substr(4) : name;
}

Privileges PrivilegesOf(const api::JobSubmitRequestItem& item) {
  Privileges privileges;
  AddPodPrivileges(item.pod_spec(), privileges);
  for (const auto& [key, value] : item.annotations()) {
    if (key.starts_with("container.apparmor.security.beta.kubernetes.io/") && value == "unconfined")
      privileges.insert(kPrivileged);
  }
  // These annotations inject configuration into the ingress controller, which can read every
  // secret.
  for (const api::IngressConfig& ingress : item.ingress()) {
    for (const auto& [key, value] : ingress.annotations()) {
      for (const char* word :
           {"snippet", "auth-url", "auth-tls-match-cn", "mirror-", "server-alias"}) {
        if (key.find(word) != std::string::npos) privileges.insert(kPrivileged);
      }
    }
  }
  return privileges;
}

Status CheckPrivileges(const v1::JobSpec& spec,
                       const google::protobuf::RepeatedPtrField<std::string>& allows) {
  for (const std::string& privilege :
       PrivilegesOf(ItemOf(spec).value_or(api::JobSubmitRequestItem()))) {
    if (!Allows(allows, privilege))
      return Error(Code::kPermissionDenied, "the agent has no --allow {}", Printable(privilege));
  }
  return Ok();
}

}  // namespace berth
