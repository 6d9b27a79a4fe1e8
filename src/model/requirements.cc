#include "model/requirements.h"

#include <algorithm>

#include "base/text.h"
#include "model/names.h"
#include "model/spec.h"

namespace berth {
namespace {

bool Tolerates(const Requirements& needs, const v1::Taint& taint) {
  return std::ranges::any_of(needs.constraints.tolerations(), [&](const v1::Toleration& one) {
    return (one.key().empty() || one.key() == taint.key()) &&
           (!one.has_value() || one.value() == taint.value()) &&
           (one.effect().empty() || one.effect() == taint.effect());
  });
}

// GPU models match in any case, and a node also goes by its name with its executor.
bool HasLabel(const v1::NodeSpec& node, std::string_view key, std::string_view wanted) {
  const auto value = LabelOf(node, key);
  if (!value || value == wanted) return value.has_value();
  if (key == kGpuModelLabel) return Lower(*value) == Lower(wanted);
  const auto [executor, name] = SplitOnce(wanted, '/');
  return key == kNodeLabel && executor == node.executor() && name == value;
}

bool Holds(const v1::LabelRule& rule, const v1::NodeSpec& node) {
  const auto value = LabelOf(node, rule.key());
  const auto is_listed = [&] {
    return std::ranges::any_of(
        rule.values(), [&](const std::string& one) { return HasLabel(node, rule.key(), one); });
  };
  switch (rule.test()) {
    case v1::LABEL_OPERATOR_IN: return is_listed();
    case v1::LABEL_OPERATOR_NOT_IN: return !is_listed();
    case v1::LABEL_OPERATOR_EXISTS: return value.has_value();
    case v1::LABEL_OPERATOR_DOES_NOT_EXIST: return !value;
    default: break;
  }
  const auto number = ParseInteger<int64_t>(value.value_or(""));
  const auto bound = ParseInteger<int64_t>(rule.values(0));
  return number &&
         (rule.test() == v1::LABEL_OPERATOR_GREATER_THAN ? number > bound : number < bound);
}

bool MatchesAffinity(const v1::NodeSpec& node, const Requirements& needs) {
  const auto& terms = needs.constraints.affinity();
  return terms.empty() || std::ranges::any_of(terms, [&](const v1::NodeTerm& term) {
           return std::ranges::all_of(term.rules(),
                                      [&](const auto& rule) { return Holds(rule, node); });
         });
}

bool IsInPool(const v1::NodeSpec& node, const Requirements& needs) {
  return needs.constraints.pool().empty() || needs.constraints.pool() == PoolOf(node);
}

// The least such key, because a map has no order.
const std::string* MissingLabel(const v1::NodeSpec& node, const Requirements& needs) {
  const std::string* missing = nullptr;
  for (const auto& [key, value] : needs.constraints.node_selector()) {
    if (!HasLabel(node, key, value) && (missing == nullptr || key < *missing)) missing = &key;
  }
  return missing;
}

const v1::Taint* BindingTaint(const v1::NodeSpec& node, const Requirements& needs) {
  const auto taint =
      std::ranges::find_if(node.taints(), [&](const auto& one) { return !Tolerates(needs, one); });
  return taint == node.taints().end() ? nullptr : &*taint;
}

bool IsAvoided(const v1::NodeSpec& node, const Requirements& needs) {
  return std::ranges::any_of(needs.constraints.avoided_nodes(), [&](const std::string& avoided) {
    const auto [executor, name] = SplitOnce(avoided, '/');
    return executor == node.executor() && name == node.name();
  });
}

bool NeedsPartOfAGpu(const Requirements& needs) {
  return needs.resources.gpu_millis % kWholeGpu != 0;
}

// Why the node cannot launch such work at all; empty if it can.
std::string WhyNotItsKind(const v1::NodeSpec& node, const Requirements& needs) {
  if (node.launched_by() != needs.launched_by) {
    return node.launched_by().empty() ? "no way to launch work of " + needs.launched_by
                                      : "only for work of " + node.launched_by();
  }
  if (node.administrator_only() && needs.is_guest)
    return "an agent that is not root, and has no --shared-account";
  const Requirements::Pod* pod = needs.pod.get();
  if (pod != nullptr && !node.takes_images()) return std::string(kNoImages);
  if (!needs.needs_kubernetes.empty() && !node.takes_pods())
    return "no Kubernetes for its " + needs.needs_kubernetes;
  if (node.has_kubernetes() && !needs.needs_host.empty())
    return fmt::format("no way to give a pod its {}", needs.needs_host);
  if (node.has_kubernetes() && (pod == nullptr || !pod->is_whole))
    return "no way to run without an image";
  if (pod == nullptr) return "";
  if (!pod->needs_container.empty() && !node.runs_containers())
    return "no containers for its " + pod->needs_container;
  for (const std::string& privilege : pod->privileges) {
    if (!Allows(node.allows(), privilege)) return "no --allow " + privilege;
  }
  if (!node.has_kubernetes()) return "";
  if (NeedsPartOfAGpu(needs)) return "no fractions of GPUs";
  if (NamespaceFor(node.kubernetes(), pod->queue, pod->in_namespace)) return "";
  return fmt::format("no namespace {}open to queue '{}'",
                     pod->in_namespace.empty() ? "" : Quoted(pod->in_namespace) + " ", pod->queue);
}

bool HasImage(const v1::Process& process) { return !process.image().empty(); }

std::shared_ptr<const Requirements::Pod> PodNeedsOf(const v1::JobSpec& spec) {
  if (!NamesImage(spec)) return nullptr;
  return std::make_shared<const Requirements::Pod>(Requirements::Pod{
      .is_whole =
          std::ranges::all_of(spec.init(), HasImage) && std::ranges::all_of(spec.main(), HasImage),
      .needs_container = fmt::to_string(fmt::join(spec.needs_container(), ", ")),
      .privileges = {spec.privileges().begin(), spec.privileges().end()},
      .queue = spec.queue(),
      .in_namespace = spec.kubernetes_namespace()});
}

std::string_view HostNeedOf(const v1::JobSpec& spec) {
  if (!spec.stdout_path().empty() || !spec.stderr_path().empty()) return "output files";
  return spec.has_warning() ? "warning signal" : "";
}

// No text of a spec holds a NUL.
std::string KeyOf(const Requirements::Pod& pod) {
  return fmt::format("p{}{},", pod.is_whole, pod.privileges.size()) + PackWords(pod.privileges) +
         PackWords(std::array{pod.needs_container, pod.queue, pod.in_namespace});
}

}  // namespace

Requirements Requirements::Of(const stored::Template& shared) {
  const v1::JobSpec& spec = shared.spec();

  Requirements needs{.resources = Resources::From(spec.resources()),
                     .urgency = shared.urgency(),
                     .preemptible = shared.preemptible(),
                     .survives_preemption = !spec.no_requeue() && !spec.preemption_is_final(),
                     .is_guest = shared.is_guest(),
                     .time_limit = std::chrono::milliseconds(spec.time_limit_ms()),
                     .class_name = spec.priority_class(),
                     .launched_by = spec.launched_by(),
                     .needs_host = HostNeedOf(spec),
                     .constraints = spec.constraints(),
                     .pod = PodNeedsOf(spec)};
  if (!spec.needs_kubernetes().empty())
    needs.needs_kubernetes = fmt::to_string(fmt::join(spec.needs_kubernetes(), ", "));
  for (const std::string& name : shared.floating()) {
    needs.floating.AddNamed(name, needs.resources.Amount(name));
  }
  needs.resources.Add(needs.floating, -1);
  for (const v1::Reserved& part : spec.reserved()) {
    const Resources amounts = Resources::From(part.resources());
    needs.reserved[part.queue()].Add(amounts);
    needs.resources.Add(amounts, -1);
  }

  // Names hold no spaces, and the constraints come last, so neither key is ambiguous.
  needs.filter_key = {NeedsPartOfAGpu(needs) ? 'f' : '-',
                      needs.resources.gpu_millis > 0 ? 'g' : '-'};
  for (const auto& [name, amount] : needs.resources.named) needs.filter_key += name + ",";
  needs.filter_key += ' ';
  if (const std::string& fields = needs.needs_kubernetes; !fields.empty()) {
    needs.filter_key.insert(0, fmt::format("k{} {}", fields.size(), fields));
  }
  if (!needs.needs_host.empty()) needs.filter_key.insert(0, fmt::format("h{},", needs.needs_host));
  if (needs.pod != nullptr) needs.filter_key.insert(0, KeyOf(*needs.pod));
  if (!needs.launched_by.empty())
    needs.filter_key.insert(0, fmt::format("l{} ", needs.launched_by));
  if (needs.is_guest) needs.filter_key.insert(0, 1, 'u');
  if (spec.has_constraints()) needs.filter_key += SerializeStably(needs.constraints);

  const auto add = [&](int64_t number) {
    needs.key.append(fmt::format_int(number).c_str()) += ',';
  };
  needs.resources.ForEach([&](std::string_view /*name*/, int64_t amount) { add(amount); });
  for (const auto& [name, amount] : needs.floating.named) {
    needs.key += name + "=";
    add(amount);
  }
  for (const auto& [queue, amounts] : needs.reserved)
    needs.key += fmt::format("{}:({})", queue, SerializeStably(amounts.ToMessage()));
  add(needs.urgency);
  add(spec.time_limit_ms());
  needs.key += {' ', needs.preemptible ? 'p' : '-', needs.survives_preemption ? 's' : '-'};
  needs.key.append(needs.class_name).append(" ").append(needs.filter_key);
  return needs;
}

int64_t Requirements::DefaultMemoryOn(const Resources& capacity) const {
  if (!reserved.empty()) return 0;  // It has named its memory, and all of that is reserved.
  if (resources.cpu_millis >= capacity.cpu_millis) return capacity.memory_bytes;
  return static_cast<int64_t>(static_cast<__int128>(capacity.memory_bytes) * resources.cpu_millis /
                              capacity.cpu_millis);
}

Resources Requirements::On(const Resources& capacity) const {
  Resources size = resources;
  size.memory_bytes = MemoryOn(capacity);
  return size;
}

std::optional<std::string_view> Requirements::Shortage(const Resources& capacity,
                                                       const Resources& allocated) const {
  if (resources.gpu_millis > 0 && resources.gpu_millis > capacity.gpu_millis - allocated.gpu_millis)
    return kGpu;
  if (resources.cpu_millis > capacity.cpu_millis - allocated.cpu_millis) return kCpu;
  if (MemoryOn(capacity) > capacity.memory_bytes - allocated.memory_bytes) return kMemory;
  for (const auto& [name, amount] : resources.named) {
    if (amount > capacity.Amount(name) - allocated.Amount(name)) return name;
  }
  return std::nullopt;
}

bool NamesImage(const v1::JobSpec& spec) {
  return std::ranges::any_of(spec.init(), HasImage) || std::ranges::any_of(spec.main(), HasImage);
}

std::string_view PoolOf(const v1::NodeSpec& node) {
  return node.pool().empty() ? kDefaultPool : node.pool();
}

std::optional<std::string_view> LabelOf(const v1::NodeSpec& node, std::string_view key) {
  if (key == kNodeLabel) return node.name();
  if (key == kExecutorLabel) return node.executor();
  const auto label = node.labels().find(std::string(key));
  if (label == node.labels().end()) return std::nullopt;
  return label->second;
}

bool Admits(const v1::NodeSpec& node, const Requirements& needs) {
  return IsInPool(node, needs) && WhyNotItsKind(node, needs).empty() && !IsAvoided(node, needs) &&
         MissingLabel(node, needs) == nullptr && MatchesAffinity(node, needs) &&
         BindingTaint(node, needs) == nullptr;
}

std::string ExplainRefusal(const v1::NodeSpec& node, const Requirements& needs) {
  if (!IsInPool(node, needs)) return fmt::format("not in pool '{}'", needs.constraints.pool());
  if (std::string why = WhyNotItsKind(node, needs); !why.empty()) return why;
  if (IsAvoided(node, needs)) return "an earlier failure";
  if (const std::string* key = MissingLabel(node, needs)) {
    return fmt::format("no label {}={}", *key, needs.constraints.node_selector().at(*key));
  }
  if (!MatchesAffinity(node, needs)) return "no match for the node affinity";
  return fmt::format("no toleration for the taint {}", FormatTaint(*BindingTaint(node, needs)));
}

bool Offers(const Resources& capacity, const Requirements& needs) {
  return (needs.resources.gpu_millis == 0 || capacity.gpu_millis > 0) &&
         std::ranges::all_of(needs.resources.named,
                             [&](const auto& entry) { return capacity.Amount(entry.first) > 0; });
}

bool Allows(const google::protobuf::RepeatedPtrField<std::string>& allows,
            std::string_view privilege) {
  return std::ranges::any_of(allows, [&](std::string_view allowed) {
    if (!allowed.ends_with("=*")) return allowed == privilege;
    return privilege.starts_with(allowed.substr(0, allowed.size() - 1));
  });
}

std::optional<std::string> NamespaceFor(const v1::KubernetesNode& node, std::string_view queue,
                                        const std::string& asked) {
  std::optional<std::string> found;
  for (const v1::OpenNamespace& open : node.namespaces()) {
    if (!open.queue().empty() && !IsWithinQueue(queue, open.queue())) continue;
    if (open.name() == "*") {
      found = asked.empty() ? kDefaultNamespace : asked;
    } else if (asked.empty() || asked == open.name()) {
      return open.name();
    }
  }
  return found;
}

std::string FormatTaint(const v1::Taint& taint) {
  return fmt::format("{}{}{}:{}", taint.key(), taint.value().empty() ? "" : "=", taint.value(),
                     taint.effect());
}

}  // namespace berth
