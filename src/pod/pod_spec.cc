#include "pod/pod_spec.h"

#include <algorithm>
#include <map>

#include "base/quantity.h"
#include "base/text.h"
#include "model/resources.h"
#include "model/spec.h"
#include "pod/constraints.h"

namespace berth {
namespace {

using Amounts = std::map<std::string, int64_t, std::less<>>;
using Variables = std::map<std::string, std::string, std::less<>>;

constexpr std::string_view kNvidiaGpu = "nvidia.com/gpu";
constexpr int64_t kDefaultGraceMs = 1000;

// As Kubernetes does: $(NAME) is a variable of the container if it has one, and $$ is $.
Result<std::string> Expand(const Field& field, const Variables& variables, size_t& room) {
  ASSIGN_OR_RETURN(const std::string written, field.Text());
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
  if (text.size() > room) {
    return field.Fail("the container is larger than the limit of " +
                      FormatBytes(limits::kSpecBytes));
  }
  room -= text.size();
  return text;
}

Status ReadAmounts(const Field& field, Amounts& amounts) {
  ASSIGN_OR_RETURN(const auto members, field.Members());
  for (const Field& member : members) {
    const std::string name(member.key());
    if (name != kCpu && name != kMemory && name != kNvidiaGpu)
      RETURN_IF_ERROR(member.Locate(ValidateResourceName(name)));
    ASSIGN_OR_RETURN(const int64_t amount, member.Parsed([&](std::string_view text) {
      return ParseKubernetesQuantity(text, name == kCpu || name == kNvidiaGpu ? 3 : 0);
    }));
    if (amounts.try_emplace(name, amount).first->second != amount) {
      return member.Fail("the request and the limit differ; as in Armada, they must be equal");
    }
  }
  return Ok();
}

v1::Resources ToResources(Amounts amounts) {
  const auto take = [&](std::string_view name) {
    const auto entry = amounts.extract(std::string(name));
    return entry ? entry.mapped() : 0;
  };
  v1::Resources resources;
  // To the server 0 would mean the default.
  resources.set_cpu_millis(std::max<int64_t>(take(kCpu), 1));
  resources.set_memory_bytes(take(kMemory));
  resources.set_gpu_millis(take(kNvidiaGpu));
  resources.mutable_named()->insert(amounts.begin(), amounts.end());
  return resources;
}

Status ReadVariables(const Field& list, Variables& variables, size_t& room, v1::Process& process) {
  ASSIGN_OR_RETURN(const auto items, list.Items());
  for (const Field& item : items) {
    std::string name;
    std::optional<Field> value;
    Field::Keys keys = {{"name", Into(name)}, {"value", Keep(value)}};
    Refuse("valueFrom", keys);
    RETURN_IF_ERROR(item.Read(keys));
    if (name.empty() || name.find('=') != std::string::npos)
      return item.Fail("it needs a name without '='");
    ASSIGN_OR_RETURN(const std::string text,
                     value ? Expand(*value, variables, room) : std::string());
    variables[name] = text;
    process.add_env(fmt::format("{}={}", name, text));
  }
  return Ok();
}

Result<Amounts> ReadContainer(const Field& container, v1::Process& process, IgnoredKeys& ignored) {
  Amounts amounts;
  std::optional<Field> command;
  std::optional<Field> args;
  std::optional<Field> env;
  const auto read_amounts = [&](const Field& field) { return ReadAmounts(field, amounts); };
  Field::Keys keys = {{"name", Into(*process.mutable_name())},
                      {"image", Into(*process.mutable_image())},
                      {"workingDir", Into(*process.mutable_directory())},
                      {"command", Keep(command)},
                      {"args", Keep(args)},
                      {"env", Keep(env)},
                      {"resources", [&](const Field& field) {
                         return field.Read({{"requests", read_amounts}, {"limits", read_amounts}});
                       }}};
  Refuse("envFrom volumeMounts volumeDevices securityContext lifecycle restartPolicy", keys);
  Ignore(
      "imagePullPolicy ports livenessProbe readinessProbe startupProbe resizePolicy stdin "
      "stdinOnce "
      "tty terminationMessagePath terminationMessagePolicy",
      ignored, keys);
  RETURN_IF_ERROR(container.Read(keys));
  if (process.image().empty()) return container.Fail("a container needs an image");
  if (args && !args->IsEmpty() && (!command || command->IsEmpty())) {
    return args->Fail("add a command: berth does not know the image's own");
  }

  Variables variables;
  size_t room = limits::kSpecBytes;
  if (env) RETURN_IF_ERROR(ReadVariables(*env, variables, room, process));
  for (const std::optional<Field>& list : {command, args}) {
    ASSIGN_OR_RETURN(const auto words, list ? list->Items() : std::vector<Field>());
    for (const Field& word : words) {
      ASSIGN_OR_RETURN(*process.add_command(), Expand(word, variables, room));
    }
  }
  amounts.try_emplace(std::string(kCpu), 1000);
  amounts.try_emplace(std::string(kMemory), kGiB);
  return amounts;
}

// `combine` folds a container's amount of a resource into the total so far.
template <class Combine>
Status ReadContainers(const Field& list, google::protobuf::RepeatedPtrField<v1::Process>& processes,
                      Amounts& total, Combine combine, IgnoredKeys& ignored) {
  ASSIGN_OR_RETURN(const auto items, list.Items());
  if (items.size() > limits::kProcessesPerJob) {
    return list.Fail(fmt::format("there are more than the limit of {}", limits::kProcessesPerJob));
  }
  for (const Field& item : items) {
    ASSIGN_OR_RETURN(const Amounts amounts, ReadContainer(item, *processes.Add(), ignored));
    for (const auto& [name, amount] : amounts) total[name] = combine(total[name], amount);
  }
  return Ok();
}

Result<int64_t> SecondsAsMillis(const Field& field, int64_t least) {
  ASSIGN_OR_RETURN(const int64_t seconds, field.Parsed(Between(least, limits::kDurationMs / 1000)));
  return seconds * 1000;
}

}  // namespace

void Refuse(std::string_view names, Field::Keys& keys) {
  for (const std::string_view name : Split(names, ' ')) {
    keys.push_back({name, [](const Field& field) {
                      if (field.IsEmpty()) return Ok();
                      return field.Fail(
                          "berth cannot honour this on a host; remove it to run without");
                    }});
  }
}

Status ReadResources(const Field& field, v1::Resources& resources) {
  Amounts amounts;
  RETURN_IF_ERROR(ReadAmounts(field, amounts));
  resources = ToResources(std::move(amounts));
  return Ok();
}

void Ignore(std::string_view names, IgnoredKeys& ignored, Field::Keys& keys) {
  for (const std::string_view name : Split(names, ' ')) {
    keys.push_back({name, [name, &ignored](const Field& /*field*/) {
                      ignored.emplace(name);
                      return Ok();
                    }});
  }
}

Status ReadPodSpec(const Field& pod, v1::JobSpec& spec, IgnoredKeys& ignored) {
  std::optional<Field> containers;
  std::optional<Field> init;
  std::optional<Field> grace;
  std::optional<Field> deadline;
  std::string restart_policy = "Never";
  Field::Keys keys = {{"containers", Keep(containers)},
                      {"initContainers", Keep(init)},
                      {"terminationGracePeriodSeconds", Keep(grace)},
                      {"activeDeadlineSeconds", Keep(deadline)},
                      {"priorityClassName", Into(*spec.mutable_priority_class())},
                      {"restartPolicy", Into(restart_policy)}};
  AddConstraintKeys(spec, ignored, keys);
  Refuse("volumes nodeName securityContext resourceClaims runtimeClassName", keys);
  Ignore(
      "priority preemptionPolicy imagePullSecrets serviceAccountName "
      "serviceAccount automountServiceAccountToken dnsPolicy dnsConfig hostname subdomain "
      "hostAliases "
      "hostNetwork hostPID hostIPC hostUsers shareProcessNamespace schedulerName schedulingGates "
      "enableServiceLinks topologySpreadConstraints readinessGates setHostnameAsFQDN overhead os",
      ignored, keys);
  RETURN_IF_ERROR(pod.Read(keys));
  if (restart_policy != "Never") ignored.emplace("restartPolicy");
  if (!containers || containers->IsEmpty()) return pod.Fail("a pod spec needs containers");

  // A pod needs what its containers need together, or more if one init container does.
  Amounts total;
  RETURN_IF_ERROR(ReadContainers(*containers, *spec.mutable_main(), total, std::plus(), ignored));
  if (init)
    RETURN_IF_ERROR(ReadContainers(*init, *spec.mutable_init(), total, std::ranges::max, ignored));
  *spec.mutable_resources() = ToResources(std::move(total));

  ASSIGN_OR_RETURN(const int64_t grace_ms, grace ? SecondsAsMillis(*grace, 0) : 0);
  ASSIGN_OR_RETURN(const int64_t limit_ms, deadline ? SecondsAsMillis(*deadline, 1) : 0);
  spec.set_grace_ms(std::max(grace_ms, kDefaultGraceMs));
  spec.set_time_limit_ms(limit_ms);
  spec.set_name(spec.main(0).name());
  return Ok();
}

}  // namespace berth
