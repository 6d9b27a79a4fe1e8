#include "pod/exposure.h"

#include <set>

#include "base/limits.h"
#include "pod/armada_job.h"
#include "pod/pod_spec.h"

namespace berth {
namespace {

using k8s::io::apimachinery::pkg::apis::meta::v1::ObjectMeta;
using Ports = std::map<uint32_t, kube::ServicePort>;

Ports DeclaredPorts(const kube::PodSpec& pod) {
  Ports ports;
  const auto add = [&](const kube::Container& container) {
    for (const kube::ContainerPort& declared : container.ports()) {
      if (declared.hostport() > 0) continue;
      kube::ServicePort& port = ports[declared.containerport()];
      port.set_name(fmt::format("{:.253}-{}", container.name(), declared.containerport()));
      port.set_port(declared.containerport());
      port.set_protocol(declared.protocol().substr(0, limits::kIdentifierBytes));
    }
  };
  for (const kube::Container& container : pod.containers()) add(container);
  for (const kube::Container& container : pod.initcontainers()) {
    if (IsSidecar(container)) add(container);
  }
  return ports;
}

template <class Numbers>
Ports Choose(const Ports& declared, const Numbers& numbers) {
  Ports chosen;
  for (const uint32_t number : numbers) {
    if (const auto port = declared.find(number); port != declared.end()) chosen.insert(*port);
  }
  return chosen;
}

void Identify(const api::Job& job, std::string_view kind, int index, ObjectMeta& meta) {
  meta.set_name(fmt::format("{}-{}-{}", PodNameOf(job.id()), kind, index));
  meta.set_namespace_(job.namespace_());
  meta.mutable_labels()->insert({{"armada_job_id", job.id()}, {"armada_queue_id", job.queue()}});
  meta.mutable_annotations()->insert(
      {{"armada_jobset_id", job.job_set_id()}, {"armada_owner", job.owner()}});
}

const kube::Service& AddService(const Ports& ports, const char* type, bool has_address,
                                api::Job& job) {
  kube::Service& service = *job.add_k8s_service();
  Identify(job, "service", job.k8s_service_size() - 1, *service.mutable_metadata());
  kube::ServiceSpec& spec = *service.mutable_spec();
  spec.set_type(type);
  if (!has_address) spec.set_clusterip("None");
  (*spec.mutable_selector())["armada_job_id"] = job.id();
  for (const auto& [number, port] : ports) *spec.add_ports() = port;
  return service;
}

void AddIngress(const api::IngressConfig& config, const Ports& ports, api::Job& job) {
  const auto existing = std::ranges::find_if(job.k8s_service(), [&](const kube::Service& service) {
    return std::ranges::count_if(service.spec().ports(), [&](const auto& port) {
             return ports.contains(port.port());
           }) == std::ssize(ports);
  });
  const kube::Service& service = existing != job.k8s_service().end()
                                     ? *existing
                                     : AddService(ports, "ClusterIP", config.use_clusterip(), job);

  auto& ingress = *job.add_k8s_ingress();
  *ingress.mutable_metadata()->mutable_annotations() = config.annotations();
  Identify(job, "ingress", job.k8s_ingress_size() - 1, *ingress.mutable_metadata());
  auto* tls = config.tls_enabled() ? ingress.mutable_spec()->add_tls() : nullptr;
  // The host name and the secret's name are prefixes. The agent appends its cluster's suffixes.
  if (tls != nullptr)
    tls->set_secretname(config.cert_name().empty() ? job.namespace_() + "-" : config.cert_name());
  for (const auto& [number, port] : ports) {
    auto& rule = *ingress.mutable_spec()->add_rules();
    rule.set_host(fmt::format("{}-{}.{}.", port.name(), PodNameOf(job.id()), job.namespace_()));
    if (tls != nullptr) tls->add_hosts(rule.host());
    auto& path = *rule.mutable_ingressrulevalue()->mutable_http()->add_paths();
    path.set_path("/");
    path.set_pathtype("Prefix");
    path.mutable_backend()->mutable_service()->set_name(service.metadata().name());
    path.mutable_backend()->mutable_service()->mutable_port()->set_number(port.port());
  }
}

}  // namespace

Status CheckExposure(const api::JobSubmitRequestItem& item) {
  std::set<uint32_t> ports;
  RETURN_IF_ERROR(ForEachAt("ingress", item.ingress(), [&](const api::IngressConfig& ingress) {
    if (ingress.ports().empty()) return Invalid("ports: an ingress needs one");
    for (const uint32_t port : ingress.ports()) {
      if (!ports.insert(port).second) return Invalid("ports: {} is in two ingresses", port);
    }
    return Ok();
  }));
  size_t total = ports.size();
  for (const api::ServiceConfig& service : item.services()) total += service.ports_size();
  if (total <= limits::kListEntries) return Ok();
  return Invalid("services: with the ingresses they have more than the limit of {} ports",
                 limits::kListEntries);
}

void AddServicesAndIngresses(const api::JobSubmitRequestItem& item, api::Job& job) {
  const Ports declared = DeclaredPorts(item.pod_spec());
  for (const api::ServiceConfig& config : item.services()) {
    const bool on_nodes = config.type() == api::NodePort;
    if (const Ports ports = Choose(declared, config.ports()); !ports.empty())
      AddService(ports, on_nodes ? "NodePort" : "ClusterIP", on_nodes, job);
  }
  for (const api::IngressConfig& config : item.ingress()) {
    if (const Ports ports = Choose(declared, config.ports()); !ports.empty())
      AddIngress(config, ports, job);
  }
}

}  // namespace berth
