#include "pod/constraints.h"

#include <array>

#include "base/strings.h"
#include "model/jobs/requirements.h"

namespace berth {
namespace {

// In the order of v1::LabelOperator, from 1.
constexpr std::array<std::string_view, 6> kOperators = {"In",           "NotIn", "Exists",
                                                        "DoesNotExist", "Gt",    "Lt"};

Status ReadRule(const kube::NodeSelectorRequirement& written, bool of_field, v1::LabelRule& rule) {
  const auto* known = std::ranges::find(kOperators, written.operator_());
  if (known == kOperators.end()) {
    return Invalid("operator: {} is not one of {}", Quoted(written.operator_()),
                   fmt::join(kOperators, ", "));
  }
  if (of_field && written.key() != "metadata.name")
    return Invalid("key: the only field is metadata.name");
  rule.set_key(of_field ? std::string(kNodeLabel) : written.key());
  rule.set_test(static_cast<v1::LabelOperator>(known - kOperators.begin() + 1));
  *rule.mutable_values() = written.values();
  return Ok();
}

Status ReadTerm(const kube::NodeSelectorTerm& written, v1::NodeTerm& term) {
  RETURN_IF_ERROR(ForEachAt("matchExpressions", written.matchexpressions(), [&](const auto& rule) {
    return ReadRule(rule, /*of_field=*/false, *term.add_rules());
  }));
  return ForEachAt("matchFields", written.matchfields(), [&](const auto& rule) {
    return ReadRule(rule, /*of_field=*/true, *term.add_rules());
  });
}

Status ReadToleration(const kube::Toleration& written, v1::Toleration& toleration) {
  toleration.set_key(written.key());
  toleration.set_effect(written.effect());
  if (written.operator_() == "Exists")
    return written.value().empty() ? Ok() : Invalid("value: the operator Exists takes none");
  if (written.operator_() != "Equal" && !written.operator_().empty())
    return Invalid("operator: it is neither Equal nor Exists");
  if (written.key().empty()) return Invalid("key: the operator Equal needs one");
  toleration.set_value(written.value());
  return Ok();
}

}  // namespace

Status ReadConstraints(const kube::PodSpec& pod, v1::JobSpec& spec) {
  v1::Constraints constraints;
  *constraints.mutable_node_selector() = pod.nodeselector();
  if (!pod.nodename().empty())
    (*constraints.mutable_node_selector())[std::string(kNodeLabel)] = pod.nodename();
  RETURN_IF_ERROR(ForEachAt(
      "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms",
      pod.affinity()
          .nodeaffinity()
          .requiredduringschedulingignoredduringexecution()
          .nodeselectorterms(),
      [&](const auto& term) { return ReadTerm(term, *constraints.add_affinity()); }));
  RETURN_IF_ERROR(ForEachAt("tolerations", pod.tolerations(), [&](const auto& one) {
    return ReadToleration(one, *constraints.add_tolerations());
  }));
  if (constraints.ByteSizeLong() > 0) spec.mutable_constraints()->MergeFrom(constraints);
  return Ok();
}

}  // namespace berth
