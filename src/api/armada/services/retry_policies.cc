// The service api.RetryPolicyService, which converts Armada's retry policies to and from berth's.
#include "api/armada/common.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "compat/armada/retry.pb.h"
#include "pod/pod_spec.h"

namespace berth::armada {
namespace {

constexpr size_t kMaxPolicyNameBytes = 63;

Result<bool> Retries(const char* field, api::RetryAction action) {
  if (action != api::RETRY_ACTION_FAIL && action != api::RETRY_ACTION_RETRY)
    return Invalid("{}: it must be Fail or Retry", field);
  return action == api::RETRY_ACTION_RETRY;
}

api::RetryAction ActionOf(bool retries) {
  return retries ? api::RETRY_ACTION_RETRY : api::RETRY_ACTION_FAIL;
}

Status ReadMemoryBump(const api::RetryResourceBump& bump, v1::RetryPolicy::Rule& rule) {
  if (bump.static_().empty() == (bump.factor() == 0))
    return Invalid("it needs exactly one of static and factor");
  rule.set_memory_factor(bump.factor());
  if (bump.static_().empty()) return Ok();
  ASSIGN_OR_RETURN(const int64_t bytes, ParseKubernetesQuantity(bump.static_(), 0));
  rule.set_memory_step_bytes(bytes);
  return bytes > 0 ? Ok() : Invalid("static must be above 0");
}

Result<v1::RetryPolicy> FromArmada(const api::RetryPolicy& from) {
  if (!IsDnsLabel(from.name())) {
    return Invalid("name: {} is not at most {} lower-case letters, digits and inner hyphens",
                   Quoted(from.name()), kMaxPolicyNameBytes);
  }
  v1::RetryPolicy policy;
  policy.set_name(from.name());
  policy.set_most_retries(from.retry_limit());
  ASSIGN_OR_RETURN(const bool by_default, Retries("defaultAction", from.default_action()));
  policy.set_retry_by_default(by_default);
  RETURN_IF_ERROR(ForEachAt("rules", from.rules(), [&](const api::RetryRule& written) {
    if (written.on_category().empty()) return Invalid("onCategory: it is needed");
    v1::RetryPolicy::Rule& rule = *policy.add_rules();
    ASSIGN_OR_RETURN(const bool retries, Retries("action", written.action()));
    rule.set_retry(retries);
    rule.set_category(written.on_category());
    rule.set_subcategory(written.on_subcategory());
    rule.set_avoid_node(written.mutate().affinity().avoid_same_node());
    const api::RetryResourceMutation& resources = written.mutate().resources();
    return resources.has_memory()
               ? Within("mutate.resources.memory", ReadMemoryBump(resources.memory(), rule))
               : Ok();
  }));
  return policy;
}

api::RetryPolicy ToArmada(const v1::RetryPolicy& policy) {
  api::RetryPolicy out;
  out.set_name(policy.name());
  out.set_retry_limit(policy.most_retries());
  out.set_default_action(ActionOf(policy.retry_by_default()));
  for (const v1::RetryPolicy::Rule& rule : policy.rules()) {
    api::RetryRule& written = *out.add_rules();
    written.set_action(ActionOf(rule.retry()));
    written.set_on_category(rule.category());
    written.set_on_subcategory(rule.subcategory());
    if (rule.avoid_node()) written.mutable_mutate()->mutable_affinity()->set_avoid_same_node(true);
    if (rule.memory_factor() == 0 && rule.memory_step_bytes() == 0) continue;
    api::RetryResourceBump& bump = *written.mutable_mutate()->mutable_resources()->mutable_memory();
    bump.set_factor(rule.memory_factor());
    if (rule.memory_step_bytes() > 0)
      bump.set_static_(FormatQuantity(kMemory, rule.memory_step_bytes()));
  }
  return out;
}

Result<api::RetryPolicy> GetPolicy(const State& state, const std::string& name) {
  if (const auto* policy = state.retry_policies.Find(name)) return ToArmada(**policy);
  return Error(Code::kNotFound, "there is no retry policy {}", Quoted(name));
}

// Returns the handler of CreateRetryPolicy or, with `must_exist`, of UpdateRetryPolicy.
auto PutPolicyHandler(bool must_exist) {
  return [must_exist](Core& core, const api::RetryPolicy& written,
                      const std::string& author) -> Result<Empty> {
    ASSIGN_OR_RETURN(const v1::RetryPolicy policy, FromArmada(written));
    if (must_exist) RETURN_IF_ERROR(GetPolicy(core.state(), policy.name()).status());
    return ToEmptyResult(core.PutRetryPolicy(policy, author));
  };
}

}  // namespace

void AddRetryPolicies(Server& server, Services& services) {
  Service service(server, services, "api.RetryPolicyService");
  service.Command<api::RetryPolicy, Empty>("CreateRetryPolicy",
                                           PutPolicyHandler(/*must_exist=*/false));
  service.Command<api::RetryPolicy, Empty>("UpdateRetryPolicy",
                                           PutPolicyHandler(/*must_exist=*/true));
  service.Command<api::RetryPolicyDeleteRequest, Empty>(
      "DeleteRetryPolicy", [](Core& core, const auto& request, const std::string& author) {
        core.DeleteRetryPolicy(request.name(), author);
        return Empty();
      });
  service.Query<api::RetryPolicyGetRequest, api::RetryPolicy>(
      "GetRetryPolicy",
      [&](const auto& request) { return GetPolicy(server.feed().view()->state, request.name()); });
  service.Query<api::RetryPolicyListRequest, api::RetryPolicyList>(
      "GetRetryPolicies", [&](const auto& /*request*/) {
        api::RetryPolicyList list;
        server.feed().view()->state.retry_policies.ForEach(
            [&](const auto& policy) { *list.add_retry_policies() = ToArmada(*policy); });
        return list;
      });
  service.Allow(Right::kCreateRetryPolicy, {"CreateRetryPolicy"});
  service.Allow(Right::kUpdateRetryPolicy, {"UpdateRetryPolicy"});
  service.Allow(Right::kDeleteRetryPolicy, {"DeleteRetryPolicy"});
  service.Allow(Right::kUse, {"GetRetryPolicy", "GetRetryPolicies"});
}

}  // namespace berth::armada
