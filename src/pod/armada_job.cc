#include "pod/armada_job.h"

#include <absl/strings/str_replace.h>

#include <cmath>

#include "base/limits.h"
#include "base/strings.h"
#include "model/jobs/placeholders.h"
#include "model/validation/names.h"
#include "model/validation/spec.h"
#include "pod/armada_classes.h"
#include "pod/exposure.h"
#include "pod/namespaces.h"
#include "pod/privileges.h"
#include "text/options.h"

namespace berth {
namespace {

using Item = api::JobSubmitRequestItem;
using TextMap = google::protobuf::Map<std::string, std::string>;

constexpr const char* kGangId = "armadaproject.io/gangId";
constexpr const char* kGangSize = "armadaproject.io/gangCardinality";
constexpr const char* kGangLabel = "armadaproject.io/gangNodeUniformityLabel";
constexpr const char* kFailFast = "armadaproject.io/failFast";
constexpr const char* kExternalUri = "armadaproject.io/externalJobUri";
constexpr int64_t kDay = 24 * 3600;

std::optional<std::string> AnnotationOf(const Item& item, const char* key) {
  const auto found = item.annotations().find(key);
  return found != item.annotations().end() ? std::optional(found->second) : std::nullopt;
}

Status ReadGang(Item& item, v1::JobSpec& spec) {
  const auto id = AnnotationOf(item, kGangId);
  if (!id) return Ok();
  if (id->empty()) return Invalid("{}: it is empty", kGangId);
  const auto written = AnnotationOf(item, kGangSize);
  if (!written) return Invalid("{}: a gang also needs {}", kGangId, kGangSize);
  const Result<int64_t> size = ParseIntegerBetween(*written, 1, limits::kGangSize);
  if (!size.ok() || *size == 1) return Within(kGangSize, size.status());
  if (AnnotationOf(item, kFailFast).value_or("true") != "true")
    return Invalid("{}: for a gang it can only be true", kFailFast);
  (*item.mutable_annotations())[kFailFast] = "true";
  spec.mutable_gang()->set_id(*id);
  spec.mutable_gang()->set_size(*size);
  spec.mutable_gang()->set_independent(true);
  spec.mutable_gang()->set_uniform_label(AnnotationOf(item, kGangLabel).value_or(""));
  return Ok();
}

// Fills in missing requests and limits, from each other or from Armada's defaults. Returns whether
// the container needs a GPU.
Result<bool> DefaultResources(kube::ResourceRequirements& resources) {
  Quantities& requests = *resources.mutable_requests();
  Quantities& most = *resources.mutable_limits();
  RETURN_IF_ERROR(UnderField("requests", ReadQuantities(requests).status()));
  RETURN_IF_ERROR(UnderField("limits", ReadQuantities(most).status()));
  requests.insert(most.begin(), most.end());
  for (const auto& [name, amount] :
       {std::pair("cpu", "1"), std::pair("memory", "1Gi"), std::pair("ephemeral-storage", "8Gi")}) {
    if (!requests.contains(name)) requests[name].set_string(amount);
  }
  most.insert(requests.begin(), requests.end());
  ASSIGN_OR_RETURN(const Resources requested, ReadQuantities(requests));
  ASSIGN_OR_RETURN(const Resources limited, ReadQuantities(most));
  for (const auto& [name, quantity] : requests) {
    if (requested.Amount(BerthResource(name)) == limited.Amount(BerthResource(name))) continue;
    return Invalid("requests.{}: the request and the limit differ; they must be equal", name);
  }
  return requested.gpu_millis > 0;
}

void Tolerate(const std::string& name, kube::PodSpec& pod) {
  kube::Toleration& toleration = *pod.add_tolerations();
  toleration.set_key("armadaproject.io/" + name);
  toleration.set_operator_("Equal");
  toleration.set_value("true");
  toleration.set_effect("NoSchedule");
}

Status DefaultPod(kube::PodSpec& pod, bool with_deadline) {
  bool needs_gpu = false;
  const auto complete = [&](kube::Container& container) {
    const Result<bool> has_gpu = DefaultResources(*container.mutable_resources());
    needs_gpu = needs_gpu || has_gpu.value_or(false);
    return UnderField("resources", has_gpu.status());
  };
  RETURN_IF_ERROR(ForEachAt("initContainers", *pod.mutable_initcontainers(), complete));
  RETURN_IF_ERROR(ForEachAt("containers", *pod.mutable_containers(), complete));
  if (pod.priorityclassname().empty()) pod.set_priorityclassname(kArmadaDefaultClass);
  if (pod.terminationgraceperiodseconds() == 0) pod.set_terminationgraceperiodseconds(1);
  if (with_deadline && !pod.has_activedeadlineseconds())
    pod.set_activedeadlineseconds(needs_gpu ? 14 * kDay : 3 * kDay);
  Tolerate("armada", pod);
  if (const std::string& name = pod.priorityclassname();
      name == kArmadaDefaultClass || name == kArmadaPreemptibleClass)
    Tolerate("pc-" + name, pod);
  if (needs_gpu) Tolerate("gpu", pod);
  return Ok();
}

std::vector<std::string> VariablesOf(const v1::JobSpec& spec) {
  std::vector<std::string> variables = {fmt::format("ARMADA_JOB_ID={}", kIdPlaceholder),
                                        fmt::format("ARMADA_QUEUE={}", kQueuePlaceholder),
                                        fmt::format("ARMADA_JOB_SET_ID={}", kJobSetPlaceholder)};
  if (const v1::Gang& gang = spec.gang(); spec.has_gang()) {
    variables.push_back("ARMADA_GANG_ID=" + EscapePlaceholders(gang.id()));
    variables.push_back(fmt::format("ARMADA_GANG_CARDINALITY={}", gang.size()));
    if (!gang.uniform_label().empty())
      variables.push_back("ARMADA_GANG_NODE_UNIFORMITY_LABEL_NAME=" + gang.uniform_label());
  }
  return variables;
}

void ClassifyItemFields(const Item& item, v1::JobSpec& spec) {
  const auto note = [](bool present, const char* name, auto* names) {
    if (present) AddUnique(name, *names);
  };
  note(!item.services().empty(), "services", spec.mutable_needs_kubernetes());
  note(!item.ingress().empty(), "ingress", spec.mutable_needs_kubernetes());
  note(item.namespace_() != kDefaultNamespace, "namespace", spec.mutable_ignored_on_hosts());
  note(!item.scheduler().empty(), "scheduler", spec.mutable_ignored_on_hosts());
  note(!item.required_node_labels().empty(), "requiredNodeLabels", spec.mutable_ignored_on_hosts());
  std::ranges::sort(*spec.mutable_needs_kubernetes());
  std::ranges::sort(*spec.mutable_needs_container());
  std::ranges::sort(*spec.mutable_ignored_on_hosts());
}

TextMap WithJobId(TextMap map, const std::string& ulid) {
  for (auto& [key, value] : map)
    value = absl::StrReplaceAll(value, {{"{{JobId}}", "JobId"}, {"{JobId}", ulid}});
  return map;
}

}  // namespace

int32_t FromArmadaPriority(double priority) {
  return priority > 0 ? -static_cast<int32_t>(std::min<double>(std::round(priority), INT32_MAX))
                      : 0;
}

Result<ItemPod> PodOf(const Item& item) {
  if (item.pod_specs_size() + (item.has_pod_spec() ? 1 : 0) != 1)
    return Invalid("podSpec: a job needs exactly one");
  return item.has_pod_spec() ? ItemPod{&item.pod_spec(), "podSpec"}
                             : ItemPod{&item.pod_specs(0), "podSpecs[0]"};
}

Result<v1::JobSpec> FromArmadaJob(Item item, bool with_deadline) {
  ASSIGN_OR_RETURN(const ItemPod written, PodOf(item));
  if (!item.has_pod_spec()) item.set_allocated_pod_spec(item.mutable_pod_specs()->ReleaseLast());
  if (item.namespace_().empty()) item.set_namespace_(kDefaultNamespace);
  RETURN_IF_ERROR(Within("namespace", ValidateText(item.namespace_())));
  RETURN_IF_ERROR(CheckExposure(item));

  v1::JobSpec spec;
  RETURN_IF_ERROR(UnderField("annotations", ReadGang(item, spec)));
  RETURN_IF_ERROR(UnderField(written.path, DefaultPod(*item.mutable_pod_spec(), with_deadline)));
  RETURN_IF_ERROR(UnderField(written.path, ReadPodSpec(item.pod_spec(), VariablesOf(spec), spec)));
  ClassifyItemFields(item, spec);
  for (const std::string& privilege : PrivilegesOf(item)) spec.add_privileges(privilege);
  spec.set_kubernetes_namespace(item.namespace_());
  spec.set_priority(FromArmadaPriority(item.priority()));
  *spec.mutable_labels() = item.labels();
  spec.set_preemption_is_final(true);
  spec.set_loss_is_failure(true);
  if (AnnotationOf(item, kFailFast) == "true") {
    spec.set_no_requeue(true);
    spec.set_retries(0);
  }
  // The idempotency key is moved out of the payload, so that jobs that differ only in their keys
  // share a template.
  spec.mutable_key()->swap(*item.mutable_client_id());
  spec.mutable_payload()->set_type(kArmadaPayload);
  spec.mutable_payload()->set_data(SerializeStably(item));
  spec.mutable_payload()->set_tag(item.namespace_());
  return spec;
}

std::optional<Item> ItemOf(const v1::JobSpec& spec) {
  Item item;
  if (spec.payload().type() == kArmadaPayload && item.ParseFromString(spec.payload().data()))
    return item;
  return std::nullopt;
}

api::Job ToArmadaJob(const v1::JobSpec& spec, const std::string& ulid, const std::string& owner,
                     Time submitted) {
  api::Job job;
  job.set_id(ulid);
  job.set_client_id(spec.key());
  job.set_queue(spec.queue());
  job.set_job_set_id(spec.job_set());
  job.set_owner(owner);
  job.set_priority(ToArmadaPriority(spec.priority()));
  SetTimestamp(Micros(submitted), *job.mutable_created());
  std::optional<Item> item = ItemOf(spec);
  if (!item) {
    job.set_namespace_(kDefaultNamespace);
    *job.mutable_labels() = spec.labels();
    *job.mutable_pod_spec() = ApproximatePodSpec(spec);
    return job;
  }
  job.set_namespace_(item->namespace_());
  job.set_scheduler(item->scheduler());
  *job.mutable_labels() = WithJobId(item->labels(), ulid);
  *job.mutable_annotations() = WithJobId(item->annotations(), ulid);
  if (CheckExposure(*item).ok()) AddServicesAndIngresses(*item, job);
  job.mutable_pod_spec()->Swap(item->mutable_pod_spec());
  return job;
}

std::string ExternalUriOf(const v1::JobSpec& spec) {
  const Item item = ItemOf(spec).value_or(Item());
  return item.external_job_uri().empty() ? AnnotationOf(item, kExternalUri).value_or("")
                                         : item.external_job_uri();
}

void SetTimestamp(int64_t time_us, google::protobuf::Timestamp& out) {
  out.set_seconds(time_us / 1'000'000);
  out.set_nanos(static_cast<int32_t>(time_us % 1'000'000 * 1000));
}

}  // namespace berth
