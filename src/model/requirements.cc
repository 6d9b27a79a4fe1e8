#include "model/requirements.h"

#include <algorithm>

#include "base/text.h"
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

bool Holds(const v1::LabelRule& rule, const v1::NodeSpec& node) {
  const auto value = LabelOf(node, rule.key());
  const auto is_listed = [&] {
    return value && std::ranges::find(rule.values(), *value) != rule.values().end();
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
    if (LabelOf(node, key) != value && (missing == nullptr || key < *missing)) missing = &key;
  }
  return missing;
}

const v1::Taint* BindingTaint(const v1::NodeSpec& node, const Requirements& needs) {
  const auto taint =
      std::ranges::find_if(node.taints(), [&](const auto& one) { return !Tolerates(needs, one); });
  return taint == node.taints().end() ? nullptr : &*taint;
}

}  // namespace

Requirements Requirements::Of(const stored::Template& shared) {
  const v1::JobSpec& spec = shared.spec();

  Requirements needs{.resources = Resources::From(spec.resources()),
                     .urgency = shared.urgency(),
                     .preemptible = shared.preemptible(),
                     .survives_preemption = !spec.no_requeue() && !spec.preemption_is_final(),
                     .has_image = NamesImage(spec),
                     .time_limit = std::chrono::milliseconds(spec.time_limit_ms()),
                     .class_name = spec.priority_class(),
                     .constraints = spec.constraints()};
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
  needs.filter_key = {needs.has_image ? 'i' : '-', needs.resources.gpu_millis > 0 ? 'g' : '-'};
  for (const auto& [name, amount] : needs.resources.named) needs.filter_key += name + ",";
  needs.filter_key += ' ';
  if (const std::string& fields = needs.needs_kubernetes; !fields.empty()) {
    needs.filter_key.insert(0, fmt::format("k{} {}", fields.size(), fields));
  }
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
  const auto has_image = [](const v1::Process& process) { return !process.image().empty(); };
  return std::ranges::any_of(spec.init(), has_image) || std::ranges::any_of(spec.main(), has_image);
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
  return IsInPool(node, needs) && (!needs.has_image || node.takes_images()) &&
         (needs.needs_kubernetes.empty() || node.takes_pods()) &&
         MissingLabel(node, needs) == nullptr && MatchesAffinity(node, needs) &&
         BindingTaint(node, needs) == nullptr;
}

std::string ExplainRefusal(const v1::NodeSpec& node, const Requirements& needs) {
  if (!IsInPool(node, needs)) return fmt::format("not in pool '{}'", needs.constraints.pool());
  if (needs.has_image && !node.takes_images()) return std::string(kNoImages);
  if (!needs.needs_kubernetes.empty() && !node.takes_pods())
    return "no Kubernetes for its " + needs.needs_kubernetes;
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

std::string FormatTaint(const v1::Taint& taint) {
  return fmt::format("{}{}{}:{}", taint.key(), taint.value().empty() ? "" : "=", taint.value(),
                     taint.effect());
}

}  // namespace berth
