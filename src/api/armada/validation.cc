#include "api/armada/validation.h"

#include <set>

#include "base/limits.h"
#include "base/strings.h"
#include "pod/armada_job.h"

namespace berth::armada {
namespace {

constexpr size_t kMaxPodSpecBytes = 65'535;
constexpr size_t kMaxClientIdBytes = 100;
constexpr int64_t kMaxGraceSeconds = 300;

Status ValidateResources(const kube::ResourceRequirements& resources, bool is_init) {
  if (resources.requests().empty()) return Invalid("requests: a container needs at least one");
  for (const auto& [name, quantity] : resources.requests()) {
    if (!resources.limits().contains(name))
      return Invalid("limits: {} has a request but no limit", Quoted(name));
  }
  for (const auto& [name, quantity] : resources.limits()) {
    if (!resources.requests().contains(name))
      return Invalid("requests: {} has a limit but no request", Quoted(name));
  }
  const Result<Resources> requests = ReadQuantities(resources.requests());
  RETURN_IF_ERROR(UnderField("requests", requests.status()));
  if (resources.requests().contains("memory") && requests->memory_bytes < kMiB)
    return Invalid("requests.memory: it is below the minimum of 1Mi");
  if (is_init && requests->cpu_millis > 0 && requests->cpu_millis % 1000 == 0) {
    return Invalid("requests.cpu: an init container needs a fractional amount, such as 900m");
  }
  return Ok();
}

Status ValidatePod(const kube::PodSpec& pod, const Policy& policy) {
  std::set<int32_t> ports;
  const auto check = [&](bool is_init) {
    return [&ports, is_init](const kube::Container& container) {
      for (const kube::ContainerPort& port : container.ports()) {
        if (!ports.insert(port.containerport()).second)
          return Invalid("ports: {} is exposed twice in the pod", port.containerport());
      }
      return UnderField("resources", ValidateResources(container.resources(), is_init));
    };
  };
  RETURN_IF_ERROR(ForEachAt("containers", pod.containers(), check(false)));
  RETURN_IF_ERROR(ForEachAt("initContainers", pod.initcontainers(), check(true)));
  if (!pod.priorityclassname().empty())
    RETURN_IF_ERROR(Within("priorityClassName", policy.CheckClass(pod.priorityclassname())));
  if (const int64_t grace = pod.terminationgraceperiodseconds();
      grace < 0 || grace > kMaxGraceSeconds) {
    return Invalid("terminationGracePeriodSeconds: {} is not between 0 and {}", grace,
                   kMaxGraceSeconds);
  }
  if (pod.affinity().nodeaffinity().preferredduringschedulingignoredduringexecution().empty())
    return Ok();
  return Invalid(
      "affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution: it is not supported");
}

}  // namespace

Status ValidateItem(const api::JobSubmitRequestItem& item, const Policy& policy) {
  ASSIGN_OR_RETURN(const ItemPod pod, PodOf(item));
  if (const size_t bytes = pod.spec->ByteSizeLong(); bytes > kMaxPodSpecBytes) {
    return Invalid("{}: its {} bytes are above the limit of {}", pod.path, bytes, kMaxPodSpecBytes);
  }
  if (item.client_id().size() > kMaxClientIdBytes)
    return Invalid("clientId: it is longer than the limit of {} bytes", kMaxClientIdBytes);
  if (const auto found = item.annotations().find("armadaproject.io/priceBand");
      found != item.annotations().end()) {
    const std::string band = Upper(found->second);
    if (band.size() != 1 || band < "A" || band > "H")
      return Invalid("annotations.{}: {} is not one of A to H", found->first,
                     Quoted(found->second));
  }
  return UnderField(pod.path, ValidatePod(*pod.spec, policy));
}

}  // namespace berth::armada
