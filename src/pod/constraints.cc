#include "pod/constraints.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "model/requirements.h"

namespace berth {
namespace {

// In the order of v1::LabelOperator, from 1.
constexpr std::array<std::string_view, 6> kOperators = {"In",           "NotIn", "Exists",
                                                        "DoesNotExist", "Gt",    "Lt"};

Status ReadRule(const Field& item, bool of_field, v1::LabelRule& rule) {
  std::string test;
  RETURN_IF_ERROR(item.Read({{"key", Into(*rule.mutable_key())},
                             {"operator", Into(test)},
                             {"values", [&](const Field& field) {
                                ASSIGN_OR_RETURN(const auto values, field.Texts());
                                rule.mutable_values()->Add(values.begin(), values.end());
                                return Ok();
                              }}}));
  const auto* known = std::ranges::find(kOperators, test);
  if (known == kOperators.end()) {
    return item.Fail(
        fmt::format("the operator {} is not one of {}", Quoted(test), fmt::join(kOperators, ", ")));
  }
  rule.set_test(static_cast<v1::LabelOperator>(known - kOperators.begin() + 1));
  if (of_field && rule.key() != "metadata.name")
    return item.Fail("the only field is metadata.name");
  if (of_field) rule.set_key(std::string(kNodeLabel));
  return Ok();
}

Status ReadTerm(const Field& item, v1::NodeTerm& term) {
  const auto rules = [&](bool of_field) {
    return [&, of_field](const Field& list) {
      return list.ForEachItem(
          [&](const Field& rule) { return ReadRule(rule, of_field, *term.add_rules()); });
    };
  };
  return item.Read({{"matchExpressions", rules(false)}, {"matchFields", rules(true)}});
}

Status ReadAffinity(const Field& affinity, v1::JobSpec& spec, IgnoredKeys& ignored) {
  const auto read_terms = [&](const Field& list) {
    return list.ForEachItem([&](const Field& item) {
      return ReadTerm(item, *spec.mutable_constraints()->add_affinity());
    });
  };
  Field::Keys of_nodes = {
      {"requiredDuringSchedulingIgnoredDuringExecution", [&](const Field& field) {
         return field.Read({{"nodeSelectorTerms", read_terms}});
       }}};
  Ignore("preferredDuringSchedulingIgnoredDuringExecution", ignored, of_nodes);
  Field::Keys keys = {{"nodeAffinity", [&](const Field& field) { return field.Read(of_nodes); }}};
  Refuse("podAffinity podAntiAffinity", keys);
  return affinity.Read(keys);
}

Status ReadToleration(const Field& item, v1::Toleration& toleration, IgnoredKeys& ignored) {
  std::string test = "Equal";
  std::string value;
  Field::Keys keys = {{"key", Into(*toleration.mutable_key())},
                      {"operator", Into(test)},
                      {"value", Into(value)},
                      {"effect", Into(*toleration.mutable_effect())}};
  Ignore("tolerationSeconds", ignored, keys);
  RETURN_IF_ERROR(item.Read(keys));
  if (test == "Exists")
    return value.empty() ? Ok() : item.Fail("the operator Exists takes no value");
  if (test != "Equal" && !test.empty())
    return item.Fail("the operator is neither Equal nor Exists");
  if (toleration.key().empty()) return item.Fail("the operator Equal needs a key");
  toleration.set_value(value);
  return Ok();
}

}  // namespace

void AddConstraintKeys(v1::JobSpec& spec, IgnoredKeys& ignored, Field::Keys& keys) {
  keys.push_back({"nodeSelector", [&](const Field& field) {
                    return ReadTextMap(field, *spec.mutable_constraints()->mutable_node_selector());
                  }});
  keys.push_back(
      {"affinity", [&](const Field& field) { return ReadAffinity(field, spec, ignored); }});
  keys.push_back({"tolerations", [&](const Field& list) {
                    return list.ForEachItem([&](const Field& item) {
                      return ReadToleration(item, *spec.mutable_constraints()->add_tolerations(),
                                            ignored);
                    });
                  }});
}

Status ReadTaints(const Field& list, v1::NodeSpec& node, IgnoredKeys& ignored) {
  return list.ForEachItem([&](const Field& item) {
    v1::Taint taint;
    RETURN_IF_ERROR(item.Read({{"key", Into(*taint.mutable_key())},
                               {"value", Into(*taint.mutable_value())},
                               {"effect", Into(*taint.mutable_effect())}}));
    if (taint.effect() == "PreferNoSchedule") {
      ignored.insert(taint.effect());
    } else {
      *node.add_taints() = std::move(taint);
    }
    return Ok();
  });
}

Status ReadTextMap(const Field& map, google::protobuf::Map<std::string, std::string>& into) {
  ASSIGN_OR_RETURN(const auto members, map.Members());
  for (const Field& member : members) {
    ASSIGN_OR_RETURN(into[std::string(member.key())], member.Text());
  }
  return Ok();
}

}  // namespace berth
