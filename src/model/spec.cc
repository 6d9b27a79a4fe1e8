#include "model/spec.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <array>

#include "base/limits.h"
#include "base/quantity.h"
#include "base/text.h"
#include "model/placeholders.h"
#include "model/requirements.h"
#include "model/workflow_rules.h"

namespace berth {
namespace {

constexpr int64_t kDefaultCpuMillis = 1000;
constexpr int64_t kDefaultGraceMs = 30'000;
// Keeps sums with the cluster's totals within 64 bits.
constexpr int64_t kGreatestGangTotal = int64_t{1} << 61;
constexpr double kLeastRate = 1e-6;
constexpr double kGreatestRate = 1e9;
constexpr double kLeastWeight = 1e-6;
constexpr double kGreatestWeight = 1e9;

Status ValidateName(std::string_view name, std::string_view punctuation) {
  const auto alphanumeric = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
  };
  const auto allowed = [&](char c) {
    return alphanumeric(c) || punctuation.find(c) != std::string_view::npos;
  };
  if (name.empty()) return Invalid("a name is needed");
  if (name.size() > limits::kIdentifierBytes || !alphanumeric(name[0]) ||
      !std::ranges::all_of(name, allowed)) {
    return Invalid(
        "{} is not a valid name: start with a letter or digit, then use at most {} of these or "
        "'{}'",
        Quoted(name), limits::kIdentifierBytes, punctuation);
  }
  return Ok();
}

Status ValidateResources(const v1::Resources& resources) {
  RETURN_IF_ERROR(ValidateAmount("cpu_millis", resources.cpu_millis()));
  RETURN_IF_ERROR(ValidateAmount("memory_bytes", resources.memory_bytes()));
  RETURN_IF_ERROR(
      ValidateAmount("gpu_millis", resources.gpu_millis(), limits::kGpusPerNode * kWholeGpu));
  if (resources.gpu_millis() > kWholeGpu && resources.gpu_millis() % kWholeGpu != 0) {
    return Invalid("gpus: {} is neither a whole number nor a fraction of one",
                   FormatCpus(resources.gpu_millis()));
  }
  if (resources.named().size() > limits::kNamedResources) {
    return Invalid("there are more than {} named resources", limits::kNamedResources);
  }
  for (const auto& [name, amount] : resources.named()) {
    RETURN_IF_ERROR(ValidateResourceName(name));
    RETURN_IF_ERROR(ValidateAmount(name, amount));
  }
  return Ok();
}

Status ValidatePorts(const google::protobuf::RepeatedPtrField<v1::PortRange>& ports) {
  uint32_t previous = 0;
  for (const v1::PortRange& range : ports) {
    if (range.first() <= previous || range.last() < range.first() || range.last() > UINT16_MAX)
      return Invalid("ports: ranges must ascend from 1 to {} without overlapping", UINT16_MAX);
    previous = range.last();
  }
  return Ok();
}

Status ValidateReserved(const google::protobuf::RepeatedPtrField<v1::Reserved>& parts) {
  if (static_cast<size_t>(parts.size()) > limits::kNamedResources)
    return Invalid("there are more than the limit of {} queues", limits::kNamedResources);
  for (const v1::Reserved& part : parts) {
    RETURN_IF_ERROR(ValidateQueueName(part.queue()));
    RETURN_IF_ERROR(ValidateResources(part.resources()));
    RETURN_IF_ERROR(ValidatePorts(part.ports()));
    for (const uint32_t index : part.gpus())
      RETURN_IF_ERROR(ValidateAmount("gpus", index, limits::kGpusPerNode - 1));
    if (std::ranges::count(parts, part.queue(), &v1::Reserved::queue) > 1)
      return Invalid("{} is listed twice", Quoted(part.queue()));
  }
  return Ok();
}

Status ValidateDirectory(std::string_view path) {
  if (!path.empty() && path[0] != '/') {
    return Invalid("directory: {} is not an absolute path", Quoted(path));
  }
  return Within("directory", ValidateWord(path));
}

Status ValidateProcess(const v1::Process& process) {
  // An image can bring its own command.
  if (process.command().empty() ? process.image().empty() || !process.script().empty()
                                : process.command(0).empty()) {
    return Invalid("command: there is nothing to run");
  }
  for (const std::string& word : process.command()) {
    RETURN_IF_ERROR(Within("command", ValidateWord(word)));
  }
  if (!process.script().empty() && !process.script().starts_with("#!")) {
    return Invalid("script: it must start with #!");
  }
  for (const std::string& variable : process.env()) {
    RETURN_IF_ERROR(Within("env", ValidateVariable(variable)));
  }
  RETURN_IF_ERROR(Within("name", ValidateText(process.name())));
  RETURN_IF_ERROR(Within("image", ValidateText(process.image())));
  RETURN_IF_ERROR(Within("argument_zero", ValidateWord(process.argument_zero())));
  return ValidateDirectory(process.directory());
}

Status ValidateSize(const v1::JobSize& size) {
  RETURN_IF_ERROR(ValidateAmount("cpu_millis", size.cpu_millis()));
  RETURN_IF_ERROR(ValidateAmount("memory_bytes", size.memory_bytes()));
  return ValidateAmount("time_limit_ms", size.time_limit_ms(), limits::kDurationMs);
}

Status CheckMaxima(const v1::Queue& queue, const v1::JobSize& size) {
  const auto check = [&](std::string_view field, auto get, auto format) {
    const int64_t most = (queue.maxima().*get)();
    if (most == 0 || (size.*get)() <= most) return Ok();
    return Invalid("{}: {} is more than the {} that queue '{}' allows a job", field,
                   format((size.*get)()), format(most), queue.name());
  };
  RETURN_IF_ERROR(check("cpus", &v1::JobSize::cpu_millis, FormatCpus));
  RETURN_IF_ERROR(check("memory", &v1::JobSize::memory_bytes, FormatBytes));
  return check("time", &v1::JobSize::time_limit_ms,
               [](int64_t millis) { return FormatDuration(std::chrono::milliseconds(millis)); });
}

Status ValidateOptionalIdentifier(std::string_view field, std::string_view name) {
  return name.empty() ? Ok() : Within(field, ValidateIdentifier(name));
}

Status ValidateLabels(const google::protobuf::Map<std::string, std::string>& labels) {
  RETURN_IF_ERROR(CheckCount("labels", labels.size()));
  for (const auto& [key, value] : labels) {
    RETURN_IF_ERROR(ValidateLabelKey(key));
    RETURN_IF_ERROR(Within(key, ValidateText(value)));
  }
  return Ok();
}

Status ValidateRule(const v1::LabelRule& rule) {
  RETURN_IF_ERROR(ValidateLabelKey(rule.key()));
  for (const std::string& value : rule.values()) RETURN_IF_ERROR(ValidateText(value));
  switch (rule.test()) {
    case v1::LABEL_OPERATOR_IN:
    case v1::LABEL_OPERATOR_NOT_IN:
      return rule.values().empty() ? Invalid("the rule for {} needs values", rule.key()) : Ok();
    case v1::LABEL_OPERATOR_EXISTS:
    case v1::LABEL_OPERATOR_DOES_NOT_EXIST:
      return rule.values().empty() ? Ok() : Invalid("the rule for {} takes no values", rule.key());
    case v1::LABEL_OPERATOR_GREATER_THAN:
    case v1::LABEL_OPERATOR_LESS_THAN:
      if (rule.values_size() == 1 && ParseInteger<int64_t>(rule.values(0))) return Ok();
      return Invalid("the rule for {} needs one whole number", rule.key());
    default: return Invalid("the rule for {} needs an operator", rule.key());
  }
}

Status ValidateConstraints(const v1::Constraints& constraints) {
  RETURN_IF_ERROR(ValidateOptionalIdentifier("pool", constraints.pool()));
  RETURN_IF_ERROR(Within("node_selector", ValidateLabels(constraints.node_selector())));
  size_t entries = 0;
  for (const v1::NodeTerm& term : constraints.affinity()) {
    if (term.rules().empty()) return Invalid("affinity: a term needs a rule");
    for (const v1::LabelRule& rule : term.rules()) {
      RETURN_IF_ERROR(Within("affinity", ValidateRule(rule)));
      entries += std::max(rule.values_size(), 1);
    }
  }
  RETURN_IF_ERROR(Within("affinity", CheckCount("rules and values", entries)));
  for (const v1::Toleration& one : constraints.tolerations()) {
    if (!one.key().empty()) RETURN_IF_ERROR(Within("tolerations", ValidateLabelKey(one.key())));
    RETURN_IF_ERROR(Within("tolerations", ValidateText(one.value())));
    if (!one.effect().empty() && one.effect() != "PreferNoSchedule") {
      RETURN_IF_ERROR(Within("tolerations", ValidateTaintEffect(one.effect())));
    }
  }
  for (const std::string& node : constraints.avoided_nodes())
    RETURN_IF_ERROR(Within("avoided_nodes", ValidateText(node)));
  RETURN_IF_ERROR(CheckCount("avoided nodes", constraints.avoided_nodes_size()));
  return CheckCount("tolerations", constraints.tolerations_size());
}

Status ValidateGang(const v1::JobSpec& spec) {
  const v1::Gang& gang = spec.gang();
  if (gang.size() == 0 || gang.size() > limits::kGangSize) {
    return Invalid("it needs a size from 1 to {}, as with --gang N", limits::kGangSize);
  }
  if (gang.id().empty() && !spec.array().empty()) return Invalid("a gang cannot also be an array");
  if (!gang.uniform_label().empty()) RETURN_IF_ERROR(ValidateLabelKey(gang.uniform_label()));
  Status status;
  Resources::From(spec.resources()).ForEach([&](std::string_view name, int64_t amount) {
    if (amount > kGreatestGangTotal / gang.size())
      status = Invalid("its total of {} is above the limit", name);
  });
  return status.ok() ? Within("id", ValidateText(gang.id())) : status;
}

Status ValidateLimit(const v1::Limit& limit) {
  if (limit.resource() != kCpu && limit.resource() != kMemory && limit.resource() != kGpu) {
    RETURN_IF_ERROR(ValidateResourceName(limit.resource()));
  }
  if (limit.most_case() == v1::Limit::MOST_NOT_SET) {
    return Invalid("{}: it needs an amount or a fraction", limit.resource());
  }
  if (!(limit.fraction() >= 0) || limit.fraction() > 1) {
    return Invalid("{}: {}% is not between 0% and 100%", limit.resource(), 100 * limit.fraction());
  }
  RETURN_IF_ERROR(ValidateAmount(limit.resource(), limit.amount()));
  RETURN_IF_ERROR(ValidateOptionalIdentifier("class", limit.priority_class()));
  return ValidateOptionalIdentifier("pool", limit.pool());
}

// Each placeholder can grow a hundredfold on the node.
Status ValidatePlaceholders(const v1::JobSpec& spec) {
  size_t count = 0;
  const auto add = [&](const auto& words) {
    for (const std::string& word : words) {
      for (size_t at = 0; (at = word.find(kPlaceholderStart, at)) != std::string::npos; ++at)
        ++count;
    }
  };
  for (const auto* processes : {&spec.init(), &spec.main()}) {
    for (const v1::Process& process : *processes) {
      add(process.command());
      add(process.env());
    }
  }
  return CheckCount("placeholders", count);
}

template <class Texts>
Status ValidateTexts(std::string_view field, const Texts& texts) {
  for (const std::string& text : texts) RETURN_IF_ERROR(Within(field, ValidateText(text)));
  return Within(field, CheckCount("entries", texts.size()));
}

Status ValidatePermissions(const v1::Queue& queue) {
  size_t entries = queue.permissions_size();
  for (const v1::Permission& permission : queue.permissions()) {
    for (const auto& subject : permission.subjects()) RETURN_IF_ERROR(ValidateText(subject.name()));
    RETURN_IF_ERROR(ValidateTexts("verbs", permission.verbs()));
    entries += permission.subjects_size();
  }
  return CheckCount("entries and subjects", entries);
}

Status ValidateRetryRule(const v1::RetryPolicy::Rule& rule) {
  if (rule.category().empty()) return Invalid("it needs a category");
  RETURN_IF_ERROR(Within("category", ValidateText(rule.category())));
  RETURN_IF_ERROR(Within("subcategory", ValidateText(rule.subcategory())));
  return ValidateMemoryGrowth(rule.memory_step_bytes(), rule.memory_factor());
}

Status ValidateKubernetesNode(const v1::KubernetesNode& node) {
  RETURN_IF_ERROR(CheckCount("namespaces", node.namespaces_size()));
  for (const v1::OpenNamespace& open : node.namespaces())
    RETURN_IF_ERROR(ValidateTexts("namespaces", std::array{open.queue(), open.name()}));
  RETURN_IF_ERROR(ValidateAmount("most_pods", node.most_pods()));
  RETURN_IF_ERROR(ValidateAmount("other_pods", node.other_pods(), node.most_pods()));
  return Within("taken_by_others", ValidateResources(node.taken_by_others()));
}

uint32_t StepOf(const v1::IndexRange& range) { return std::max(range.step(), 1U); }
uint32_t CountOf(const v1::IndexRange& range) {
  return (range.last() - range.first()) / StepOf(range) + 1;
}

}  // namespace

Status ValidateWord(std::string_view word) {
  if (word.find('\0') != std::string_view::npos) return Invalid("{} holds a NUL", Quoted(word));
  if (!IsUtf8(word)) return Invalid("{} is not UTF-8", Quoted(word));
  return Ok();
}

Status ValidateAmount(std::string_view field, int64_t amount, int64_t limit) {
  if (amount < 0) return Invalid("{}: {} is negative", field, amount);
  if (amount > limit) return Invalid("{}: {} is above the limit of {}", field, amount, limit);
  return Ok();
}

Status CheckCount(std::string_view what, size_t count) {
  if (count <= limits::kListEntries) return Ok();
  return Invalid("there are more than the limit of {} {}", limits::kListEntries, what);
}

Status ValidateIdentifier(std::string_view name) { return ValidateName(name, "._-"); }

Status ValidateQueueName(std::string_view name) {
  RETURN_IF_ERROR(ValidateName(name, "._-/"));
  const std::vector<std::string_view> parts = Split(name, '/');
  if (parts.size() > limits::kQueueDepth) {
    return Invalid("{} is nested deeper than the limit of {}", Quoted(name), limits::kQueueDepth);
  }
  for (const std::string_view part : parts) {
    if (!ValidateIdentifier(part).ok()) {
      return Invalid("{} is not a valid name: each part must start with a letter or digit",
                     Quoted(name));
    }
  }
  return Ok();
}

std::string_view ParentQueue(std::string_view name) {
  const size_t slash = name.rfind('/');
  return name.substr(0, slash == std::string_view::npos ? 0 : slash);
}

bool IsWithinQueue(std::string_view name, std::string_view ancestor) {
  return name.starts_with(ancestor) &&
         (name.size() == ancestor.size() || name[ancestor.size()] == '/');
}

Status ValidateLabelKey(std::string_view key) { return ValidateName(key, "._-/"); }

Status ValidateTaintEffect(std::string_view effect) {
  if (effect == "NoSchedule" || effect == "NoExecute") return Ok();
  return Invalid("the effect {} is neither NoSchedule nor NoExecute", Quoted(effect));
}

Status ValidateRateLimit(const v1::RateLimit& limit) {
  const double rate = limit.per_second();
  if (rate != 0 && (!(rate >= kLeastRate) || rate > kGreatestRate)) {
    return Invalid("{} a second is not between {:f} and {:.0f}", rate, kLeastRate, kGreatestRate);
  }
  return ValidateAmount("burst", limit.burst());
}

Status ValidateText(std::string_view text) {
  if (text.size() > limits::kTextBytes) {
    return Invalid("{} is longer than the limit of {} bytes", Quoted(text), limits::kTextBytes);
  }
  return ValidateWord(text);
}

Status ValidateResourceName(std::string_view name) {
  if (name == kCpu || name == "cpus" || name == kMemory || name == kGpu || name == "gpus" ||
      name == "nvidia.com/gpu") {
    return Invalid("{} has a setting of its own, and is not a named resource", Quoted(name));
  }
  return ValidateName(name, "._-/");
}

Status ValidateVariable(std::string_view variable) {
  // The value may be a secret, so no message shows it.
  const auto [name, value] = SplitOnce(variable, '=');
  if (name.empty() || !value) return Invalid("{} is not of the form NAME=value", Quoted(name));
  if (!ValidateWord(variable).ok()) return Invalid("{} is not UTF-8 text", Quoted(name));
  return Ok();
}

Status ValidateArray(const IndexRanges& array) {
  if (static_cast<size_t>(array.size()) > limits::kArrayRanges) {
    return Invalid("it has more than the limit of {} ranges", limits::kArrayRanges);
  }
  int64_t previous = -1;
  for (const v1::IndexRange& range : array) {
    if (range.last() < range.first()) {
      return Invalid("the range {}-{} ends before it starts", range.first(), range.last());
    }
    if (range.first() <= previous) {
      return Invalid(
          "ranges must ascend without overlapping, but one starts at {} after one that ends at {}",
          range.first(), previous);
    }
    if (range.last() > limits::kArrayIndex || range.step() > limits::kArrayIndex) {
      return Invalid("an index or step is above the limit of {}", limits::kArrayIndex);
    }
    previous = range.last();
  }
  if (const int64_t count = CountMembers(array); count > limits::kArraySize) {
    return Invalid("{} members are more than the limit of {}", count, limits::kArraySize);
  }
  return Ok();
}

Status ValidateSpec(const v1::JobSpec& spec) {
  if (spec.ByteSizeLong() - spec.table().ByteSizeLong() > limits::kSpecBytes) {
    return Invalid("the job is larger than the limit of {}", FormatBytes(limits::kSpecBytes));
  }
  if (!spec.queue().empty()) RETURN_IF_ERROR(Within("queue", ValidateQueueName(spec.queue())));
  RETURN_IF_ERROR(Within("job_set", ValidateText(spec.job_set())));
  RETURN_IF_ERROR(Within("name", ValidateText(spec.name())));
  RETURN_IF_ERROR(Within("key", ValidateText(spec.key())));
  if (spec.main().empty()) return Invalid("command: there is nothing to run");
  if (spec.init_size() + spec.main_size() > static_cast<int>(limits::kProcessesPerJob)) {
    return Invalid("the job has more than the limit of {} processes", limits::kProcessesPerJob);
  }
  for (const v1::Process& process : spec.init()) {
    RETURN_IF_ERROR(Within("init", ValidateProcess(process)));
  }
  for (const v1::Process& process : spec.main()) RETURN_IF_ERROR(ValidateProcess(process));
  RETURN_IF_ERROR(Within("resources", ValidateResources(spec.resources())));
  RETURN_IF_ERROR(ValidateAmount("time_limit_ms", spec.time_limit_ms(), limits::kDurationMs));
  RETURN_IF_ERROR(ValidateAmount("grace_ms", spec.grace_ms(), limits::kDurationMs));
  RETURN_IF_ERROR(ValidateAmount("memory_limit_bytes", spec.memory_limit_bytes()));
  if (spec.sandbox() && !spec.directory().empty())
    return Invalid("directory: a job with a sandbox starts there");
  RETURN_IF_ERROR(Within("reserved", ValidateReserved(spec.reserved())));
  RETURN_IF_ERROR(ValidateAmount("umask", spec.umask(), 0777));
  RETURN_IF_ERROR(ValidateAmount("retries", spec.retries(), limits::kRetries));
  RETURN_IF_ERROR(Within("payload", ValidateText(spec.payload().tag())));
  RETURN_IF_ERROR(ValidateTexts("needs_kubernetes", spec.needs_kubernetes()));
  RETURN_IF_ERROR(ValidateTexts("needs_container", spec.needs_container()));
  RETURN_IF_ERROR(ValidateTexts("privileges", spec.privileges()));
  RETURN_IF_ERROR(Within("kubernetes_namespace", ValidateText(spec.kubernetes_namespace())));
  if (spec.has_placeholders()) RETURN_IF_ERROR(ValidatePlaceholders(spec));
  for (const auto& [key, value] : spec.labels()) {
    if (key.empty()) return Invalid("labels: a label needs a name");
    RETURN_IF_ERROR(Within("labels", ValidateText(key)));
    RETURN_IF_ERROR(Within("labels", ValidateText(value)));
  }
  RETURN_IF_ERROR(ValidateDirectory(spec.directory()));
  RETURN_IF_ERROR(ValidateOptionalIdentifier("class", spec.priority_class()));
  RETURN_IF_ERROR(ValidateConstraints(spec.constraints()));
  if (spec.has_gang()) RETURN_IF_ERROR(Within("gang", ValidateGang(spec)));
  RETURN_IF_ERROR(Within("array", ValidateArray(spec.array())));
  return ValidateWorkflow(spec);
}

Status ValidateSubject(std::string_view name) {
  if (name.empty() || name.size() > limits::kIdentifierBytes || !IsUtf8(name) ||
      Printable(name) != name || Trim(name) != name) {
    return Invalid("{} is not a name of 1 to {} bytes of plain text", Quoted(name),
                   limits::kIdentifierBytes);
  }
  return Ok();
}

Status ValidateQueue(const v1::Queue& queue) {
  RETURN_IF_ERROR(Within("name", ValidateQueueName(queue.name())));
  if (!(queue.weight() >= kLeastWeight) || queue.weight() > kGreatestWeight) {
    return Invalid("weight: {} is not between {:f} and {:.0f}", queue.weight(), kLeastWeight,
                   kGreatestWeight);
  }
  RETURN_IF_ERROR(Within("defaults", ValidateSize(queue.defaults())));
  RETURN_IF_ERROR(Within("maxima", ValidateSize(queue.maxima())));
  RETURN_IF_ERROR(Within("rate_limit", ValidateRateLimit(queue.rate_limit())));
  RETURN_IF_ERROR(CheckCount("limits", queue.limits_size()));
  for (const v1::Limit& limit : queue.limits())
    RETURN_IF_ERROR(Within("limits", ValidateLimit(limit)));
  RETURN_IF_ERROR(CheckCount("labels", queue.labels_size()));
  for (const auto& [key, value] : queue.labels()) {
    if (key.empty() || value.empty()) return Invalid("labels: a label needs a key and a value");
    RETURN_IF_ERROR(ValidateTexts("labels", std::array{key, value}));
  }
  RETURN_IF_ERROR(Within("permissions", ValidatePermissions(queue)));
  RETURN_IF_ERROR(ValidateTexts("retry_policies", queue.retry_policies()));
  return Within("defaults", CheckMaxima(queue, queue.defaults()));
}

Status ValidateRetryPolicy(const v1::RetryPolicy& policy) {
  RETURN_IF_ERROR(Within("name", ValidateIdentifier(policy.name())));
  RETURN_IF_ERROR(CheckCount("rules", policy.rules_size()));
  for (int i = 0; i < policy.rules_size(); ++i) {
    RETURN_IF_ERROR(Within(fmt::format("rules[{}]", i), ValidateRetryRule(policy.rules(i))));
  }
  return Ok();
}

bool HoldsIn(const v1::Queue& queue, const v1::Limit& limit, std::string_view pool) {
  if (!limit.pool().empty()) return limit.pool() == pool;
  return std::ranges::none_of(queue.limits(), [&](const v1::Limit& other) {
    return other.pool() == pool && other.resource() == limit.resource() &&
           other.priority_class() == limit.priority_class();
  });
}

Status ValidateNode(const v1::NodeSpec& node) {
  RETURN_IF_ERROR(Within("executor", ValidateIdentifier(node.executor())));
  RETURN_IF_ERROR(Within("name", ValidateIdentifier(node.name())));
  RETURN_IF_ERROR(Within("limits_not_enforced", ValidateText(node.limits_not_enforced())));
  RETURN_IF_ERROR(ValidateOptionalIdentifier("pool", node.pool()));
  RETURN_IF_ERROR(ValidateOptionalIdentifier("machine", node.machine()));
  RETURN_IF_ERROR(ValidateOptionalIdentifier("host", node.host()));
  RETURN_IF_ERROR(Within("address", ValidateText(node.address())));
  RETURN_IF_ERROR(ValidateOptionalIdentifier("launched_by", node.launched_by()));
  RETURN_IF_ERROR(Within("unavailable", ValidateText(node.unavailable())));
  RETURN_IF_ERROR(Within("labels", ValidateLabels(node.labels())));
  for (const std::string_view key : {kNodeLabel, kExecutorLabel}) {
    if (node.labels().count(std::string(key)) > 0)
      return Invalid("labels: berth sets {} itself", key);
  }
  RETURN_IF_ERROR(CheckCount("taints", node.taints_size()));
  for (const v1::Taint& taint : node.taints()) {
    RETURN_IF_ERROR(Within("taints", ValidateLabelKey(taint.key())));
    RETURN_IF_ERROR(Within("taints", ValidateText(taint.value())));
    RETURN_IF_ERROR(Within("taints", ValidateTaintEffect(taint.effect())));
  }
  if (node.capacity().gpu_millis() % kWholeGpu != 0) return Invalid("gpus: a node has whole GPUs");
  RETURN_IF_ERROR(ValidatePorts(node.ports()));
  RETURN_IF_ERROR(Within("reserved", ValidateReserved(node.reserved())));
  RETURN_IF_ERROR(ValidateTexts("allows", node.allows()));
  RETURN_IF_ERROR(Within("kubernetes", ValidateKubernetesNode(node.kubernetes())));
  return Within("capacity", ValidateResources(node.capacity()));
}

IndexRanges ArrayOf(const v1::JobSpec& spec) {
  IndexRanges array = spec.array();
  if (spec.has_gang() && spec.gang().id().empty()) array.Add()->set_last(spec.gang().size() - 1);
  if (const v1::Table& table = spec.table(); array.empty() && !table.columns().empty()) {
    array.Add()->set_first(1);
    array[0].set_last(table.values_size() / table.columns_size());
  }
  return array;
}

std::vector<JobRange> MembersOf(uint64_t number, const IndexRanges& array) {
  if (array.empty()) return {JobRange{number}};
  std::vector<JobRange> members;
  for (const v1::IndexRange& range : array) {
    members.push_back({number, range.first(), CountOf(range), StepOf(range)});
  }
  return members;
}

int64_t CountMembers(const IndexRanges& array) {
  int64_t count = array.empty() ? 1 : 0;
  for (const v1::IndexRange& range : array) count += CountOf(range);
  return count;
}

Status ApplyQueue(const v1::Queue& queue, stored::Template& shared) {
  v1::JobSpec& spec = *shared.mutable_spec();
  const auto choose = [&](const char* field, int64_t asked, int64_t by_queue, int64_t otherwise) {
    if (asked != 0) return asked;
    shared.add_defaulted(field);
    return by_queue != 0 ? by_queue : otherwise;
  };
  const v1::JobSize& usual = queue.defaults();
  const v1::JobSize& most = queue.maxima();
  v1::JobSize size;
  size.set_cpu_millis(choose(
      "cpus", spec.resources().cpu_millis(), usual.cpu_millis(),
      most.cpu_millis() > 0 ? std::min(most.cpu_millis(), kDefaultCpuMillis) : kDefaultCpuMillis));
  // "No limit" would be above any maximum, so a maximum is also the last default.
  size.set_memory_bytes(
      choose("memory", spec.resources().memory_bytes(), usual.memory_bytes(), most.memory_bytes()));
  size.set_time_limit_ms(
      choose("time", spec.time_limit_ms(), usual.time_limit_ms(), most.time_limit_ms()));
  RETURN_IF_ERROR(CheckMaxima(queue, size));

  spec.mutable_resources()->set_cpu_millis(size.cpu_millis());
  spec.mutable_resources()->set_memory_bytes(size.memory_bytes());
  spec.set_time_limit_ms(size.time_limit_ms());
  if (!spec.has_grace_ms()) {
    spec.set_grace_ms(kDefaultGraceMs);
    shared.add_defaulted("grace");
  }
  return Ok();
}

std::string SerializeStably(const google::protobuf::MessageLite& message) {
  std::string bytes(message.ByteSizeLong(), '\0');
  google::protobuf::io::ArrayOutputStream array(bytes.data(), static_cast<int>(bytes.size()));
  google::protobuf::io::CodedOutputStream coded(&array);
  coded.SetSerializationDeterministic(true);
  message.SerializeWithCachedSizes(&coded);
  coded.Trim();
  return bytes;
}

}  // namespace berth
