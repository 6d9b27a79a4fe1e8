#include "pod/pod_spec.h"

#include <map>

#include "base/limits.h"
#include "base/quantity.h"
#include "base/text.h"
#include "berth/options.pb.h"
#include "model/names.h"
#include "model/placeholders.h"
#include "pod/constraints.h"

namespace berth {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Variables = std::map<std::string, std::string, std::less<>>;

// How a host treats the fields of one kind of message. Each member is a list of field names, with a
// space before and after each name. A field in none of the lists is ignored on hosts.
struct FieldRoles {
  std::string_view honoured;
  // Leaving these out would change the job's result, so the job must run on Kubernetes, or in a
  // container.
  std::string_view needs_kubernetes;
  std::string_view needs_container;
  // These are honoured in a container, and ignored under --images ignore.
  std::string_view only_in_container;
};

constexpr FieldRoles kOfPod = {
    " containers initContainers terminationGracePeriodSeconds activeDeadlineSeconds "
    "priorityClassName nodeSelector nodeName affinity tolerations restartPolicy hostNetwork "
    "hostPID hostIPC ",
    " imagePullSecrets resourceClaims runtimeClassName ephemeralContainers ", " volumes ",
    " securityContext hostname "};
constexpr FieldRoles kOfPodSecurity = {
    " runAsUser runAsGroup runAsNonRoot supplementalGroups fsGroup "};
constexpr FieldRoles kOfAffinity = {" nodeAffinity ", " podAffinity podAntiAffinity "};
constexpr FieldRoles kOfNodeAffinity = {" requiredDuringSchedulingIgnoredDuringExecution "};
constexpr FieldRoles kOfContainer = {
    " name image imagePullPolicy command args workingDir env resources ",
    " envFrom volumeDevices lifecycle restartPolicy ", " volumeMounts ", " securityContext "};
constexpr FieldRoles kOfSecurity = {
    " runAsUser runAsGroup runAsNonRoot privileged capabilities readOnlyRootFilesystem "
    "allowPrivilegeEscalation "};
constexpr FieldRoles kOfMount = {" name mountPath readOnly ",
                                 " subPath subPathExpr mountPropagation "};
constexpr FieldRoles kOfVariable = {" name value ", " valueFrom "};

// The fields that have a meaningful value. Being present is not enough, because Go clients send
// every field that is not a pointer, even if it was never set.
std::vector<const FieldDescriptor*> FieldsThatSaySomething(const Message& message) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  std::erase_if(fields, [&](const FieldDescriptor* field) {
    if (field->is_repeated() || field->options().GetExtension(keeps_zero)) return false;
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_STRING: return reflection.GetString(message, field).empty();
      case FieldDescriptor::CPPTYPE_BOOL: return !reflection.GetBool(message, field);
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return FieldsThatSaySomething(reflection.GetMessage(message, field)).empty();
      default: return false;
    }
  });
  return fields;
}

// Adds each field that a host cannot honour to the matching list of `spec`.
void SortFields(const Message& message, const FieldRoles& roles, v1::JobSpec& spec) {
  for (const FieldDescriptor* field : FieldsThatSaySomething(message)) {
    const auto is_in = [spaced = " " + field->name() + " "](std::string_view names) {
      return names.find(spaced) != std::string_view::npos;
    };
    if (is_in(roles.honoured)) continue;
    if (is_in(roles.only_in_container)) {
      NoteField(field->name() + " (under --images ignore)", *spec.mutable_ignored_on_hosts());
      continue;
    }
    NoteField(field->name(), is_in(roles.needs_kubernetes)  ? *spec.mutable_needs_kubernetes()
                             : is_in(roles.needs_container) ? *spec.mutable_needs_container()
                                                            : *spec.mutable_ignored_on_hosts());
  }
}

void SortVolumes(const kube::PodSpec& pod, v1::JobSpec& spec) {
  for (const kube::Volume& volume : pod.volumes()) {
    if (const kube::EmptyDirVolumeSource& empty = volume.volumesource().emptydir();
        empty.medium() != "Memory") {
      if (!empty.medium().empty()) NoteField("medium", *spec.mutable_needs_kubernetes());
      if (empty.has_sizelimit()) NoteField("sizeLimit", *spec.mutable_ignored_on_hosts());
    }
    std::vector<const FieldDescriptor*> kinds;
    kube::VolumeSource::GetReflection()->ListFields(volume.volumesource(), &kinds);
    for (const FieldDescriptor* kind : kinds) {
      if (kind->name() != "emptyDir" && kind->name() != "hostPath")
        NoteField(kind->name() + " volume", *spec.mutable_needs_kubernetes());
    }
  }
}

Result<v1::Pull> ReadPull(const kube::Container& container) {
  const std::string& policy = container.imagepullpolicy();
  if (policy == "Always") return v1::PULL_ALWAYS;
  if (policy == "IfNotPresent") return v1::PULL_MISSING;
  if (policy == "Never") return v1::PULL_NEVER;
  if (!policy.empty())
    return Invalid("imagePullPolicy: {} is not one of Always, IfNotPresent and Never",
                   Quoted(policy));
  const std::string name = container.image().substr(container.image().rfind('/') + 1);
  return name.ends_with(":latest") || name.find(':') == std::string::npos ? v1::PULL_ALWAYS
                                                                          : v1::PULL_MISSING;
}

// Expands as Kubernetes does: $(NAME) becomes the container's variable if there is one, and $$
// becomes $. The result's size is taken from `bytes_left`, which bounds the whole pod.
Result<std::string> Expand(const std::string& raw, const Variables& variables, size_t& room) {
  const std::string written = EscapePlaceholders(raw);
  std::string text;
  const size_t last_close = written.rfind(')');
  for (size_t at = 0; at < written.size() && text.size() <= room;) {
    const std::string_view rest = std::string_view(written).substr(at);
    if (rest.starts_with("$(") && last_close != std::string::npos && last_close > at) {
      const std::string_view reference = rest.substr(0, rest.find(')') + 1);
      const auto found = variables.find(reference.substr(2, reference.size() - 3));
      text += found != variables.end() ? found->second : reference;
      at += reference.size();
    } else {
      text += rest[0];
      at += rest.starts_with("$$") ? 2 : 1;
    }
  }
  if (text.size() > room)
    return Invalid("env: with its variables expanded, the pod is larger than the limit of {}",
                   FormatBytes(limits::kSpecBytes));
  room -= text.size();
  return text;
}

class ContainerReader {
 public:
  ContainerReader(std::span<const std::string> added, v1::JobSpec& spec)
      : added_(added), spec_(spec) {}

  Status Read(const kube::Container& container, bool is_init) {
    if (container.image().empty()) return Invalid("image: a container needs one");
    SortFields(container, kOfContainer, spec_);
    SortFields(container.securitycontext(), kOfSecurity, spec_);
    for (const kube::VolumeMount& mount : container.volumemounts())
      SortFields(mount, kOfMount, spec_);
    v1::Process& process = is_init ? *spec_.add_init() : *spec_.add_main();
    process.set_name(container.name());
    process.set_image(container.image());
    ASSIGN_OR_RETURN(const v1::Pull pull, ReadPull(container));
    process.set_pull(pull);
    process.set_directory(container.workingdir());
    process.set_after_entrypoint(container.command().empty() && !container.args().empty());
    ASSIGN_OR_RETURN(const Variables variables, ReadVariables(container, process));
    for (const auto* words : {&container.command(), &container.args()}) {
      for (const std::string& word : *words) {
        ASSIGN_OR_RETURN(*process.add_command(), Expand(word, variables, room_));
      }
    }
    return Below("resources.requests", ReadQuantities(container.resources().requests()).status());
  }

 private:
  Result<Variables> ReadVariables(const kube::Container& container, v1::Process& process) {
    Variables variables;
    RETURN_IF_ERROR(ForEachAt("env", container.env(), [&](const kube::EnvVar& variable) {
      if (variable.name().empty() || variable.name().find('=') != std::string::npos)
        return Invalid("name: it needs one, without '='");
      SortFields(variable, kOfVariable, spec_);
      ASSIGN_OR_RETURN(std::string value, Expand(variable.value(), variables, room_));
      process.add_env(EscapePlaceholders(variable.name()) + "=" + value);
      variables[variable.name()] = std::move(value);
      return Ok();
    }));
    for (const std::string& variable : added_) {
      const auto [name, value] = SplitOnce(variable, '=');
      if (variables.emplace(name, *value).second) process.add_env(variable);
    }
    return variables;
  }

  std::span<const std::string> added_;
  v1::JobSpec& spec_;
  size_t room_ = limits::kSpecBytes;
};

Result<int64_t> SecondsAsMillis(std::string_view field, int64_t seconds, int64_t least) {
  constexpr int64_t kMost = limits::kDurationMs / 1000;
  if (seconds < least || seconds > kMost)
    return Invalid("{}: {} is not between {} and {}", field, seconds, least, kMost);
  return seconds * 1000;
}

// Adds a quantity to `resources`. `written` is the resource's name in Kubernetes.
Status AddQuantity(const std::string& written, const Quantities::mapped_type& quantity,
                   Resources& resources) {
  const std::string name = OwnResource(written);
  const bool is_named = written != kCpu && written != kMemory && written != kNvidiaGpu;
  if (is_named) RETURN_IF_ERROR(ValidateResourceName(name));
  ASSIGN_OR_RETURN(const int64_t amount,
                   ParseKubernetesQuantity(quantity.string(), UnitsOf(name) > 1 ? 3 : 0));
  if (is_named) {
    resources.AddNamed(name, amount);
  } else {
    (name == kCpu   ? resources.cpu_millis
     : name == kGpu ? resources.gpu_millis
                    : resources.memory_bytes) += amount;
  }
  return Ok();
}

}  // namespace

std::string KubernetesResource(std::string_view own) {
  return std::string(own == kGpu ? kNvidiaGpu : own);
}

std::string OwnResource(std::string_view in_kubernetes) {
  return std::string(in_kubernetes == kNvidiaGpu ? kGpu : in_kubernetes);
}

std::string FormatQuantity(std::string_view own, int64_t amount) {
  if (UnitsOf(own) > 1)
    return amount % 1000 == 0 ? std::to_string(amount / 1000) : fmt::format("{}m", amount);
  for (const auto& [base, mark] : {std::pair(1024, "i"), std::pair(1000, "")}) {
    int64_t rest = amount;
    int steps = 0;
    for (; rest != 0 && rest % base == 0 && steps < 5; rest /= base) ++steps;
    if (steps > 1) return fmt::format("{}{}{}", rest, "MGTP"[steps - 2], mark);
  }
  return std::to_string(amount);
}

Result<Resources> ReadQuantities(const Quantities& quantities) {
  if (quantities.size() > limits::kNamedResources)
    return Invalid("*: there are more than the limit of {}", limits::kNamedResources);
  Resources resources;
  for (const auto& [written, quantity] : quantities) {
    if (const Status added = AddQuantity(written, quantity, resources); !added.ok())
      return Within(Printable(written.substr(0, limits::kIdentifierBytes)), added);
  }
  return resources;
}

Resources KnownQuantities(const Quantities& quantities) {
  Resources resources;
  for (const auto& [written, quantity] : quantities)
    AddQuantity(written, quantity, resources).IgnoreError();
  return resources;
}

Resources RequestsOf(const kube::PodSpec& pod) {
  Resources together;
  Resources before;
  for (const kube::Container& container : pod.initcontainers()) {
    Resources with_sidecars = KnownQuantities(container.resources().requests());
    with_sidecars.Add(together);
    before.RaiseTo(with_sidecars);
    if (IsSidecar(container)) together = with_sidecars;
  }
  for (const kube::Container& container : pod.containers())
    together.Add(KnownQuantities(container.resources().requests()));
  together.RaiseTo(before);
  together.RaiseTo(KnownQuantities(pod.resources().requests()));
  together.Add(KnownQuantities(pod.overhead()));
  return together;
}

Status ReadPodSpec(const kube::PodSpec& pod, std::span<const std::string> variables,
                   v1::JobSpec& spec) {
  if (pod.containers().empty()) return Invalid("containers: a pod needs one");
  if (pod.containers_size() + pod.initcontainers_size() >
      static_cast<int>(limits::kProcessesPerJob)) {
    return Invalid("containers: there are more than the limit of {}", limits::kProcessesPerJob);
  }
  SortFields(pod, kOfPod, spec);
  SortFields(pod.securitycontext(), kOfPodSecurity, spec);
  SortVolumes(pod, spec);
  SortFields(pod.affinity(), kOfAffinity, spec);
  SortFields(pod.affinity().nodeaffinity(), kOfNodeAffinity, spec);
  if (!pod.restartpolicy().empty() && pod.restartpolicy() != "Never")
    NoteField("restartPolicy", *spec.mutable_ignored_on_hosts());

  ContainerReader reader(variables, spec);
  RETURN_IF_ERROR(ForEachAt("initContainers", pod.initcontainers(),
                            [&](const auto& one) { return reader.Read(one, /*is_init=*/true); }));
  RETURN_IF_ERROR(ForEachAt("containers", pod.containers(),
                            [&](const auto& one) { return reader.Read(one, /*is_init=*/false); }));
  Resources total = RequestsOf(pod);
  // The server would read 0 as "use the default".
  total.cpu_millis = std::max<int64_t>(total.cpu_millis, 1);
  *spec.mutable_resources() = total.ToMessage();
  spec.set_has_placeholders(true);
  spec.set_name(pod.containers(0).name());
  spec.set_priority_class(pod.priorityclassname());
  if (pod.has_terminationgraceperiodseconds()) {
    ASSIGN_OR_RETURN(const int64_t grace, SecondsAsMillis("terminationGracePeriodSeconds",
                                                          pod.terminationgraceperiodseconds(), 0));
    spec.set_grace_ms(grace);
  }
  if (pod.has_activedeadlineseconds()) {
    ASSIGN_OR_RETURN(const int64_t limit,
                     SecondsAsMillis("activeDeadlineSeconds", pod.activedeadlineseconds(), 1));
    spec.set_time_limit_ms(limit);
  }
  return ReadConstraints(pod, spec);
}

kube::PodSpec SketchPodSpec(const v1::JobSpec& spec) {
  kube::PodSpec pod;
  const auto sketch = [&](const v1::Process& process, kube::Container& container) {
    container.set_name(process.name().empty() ? spec.name() : process.name());
    container.set_image(process.image());
    *container.mutable_command() = process.command();
  };
  for (const v1::Process& process : spec.init()) sketch(process, *pod.add_initcontainers());
  for (const v1::Process& process : spec.main()) sketch(process, *pod.add_containers());
  kube::ResourceRequirements& resources = *pod.mutable_containers(0)->mutable_resources();
  Resources::From(spec.resources()).ForEach([&](std::string_view name, int64_t amount) {
    if (amount > 0)
      (*resources.mutable_requests())[KubernetesResource(name)].set_string(
          FormatQuantity(name, amount));
  });
  *resources.mutable_limits() = resources.requests();
  pod.set_priorityclassname(spec.priority_class());
  *pod.mutable_nodeselector() = spec.constraints().node_selector();
  return pod;
}

void NoteField(const std::string& name, google::protobuf::RepeatedPtrField<std::string>& names) {
  if (std::ranges::count(names, name) == 0) *names.Add() = name;
}

}  // namespace berth
