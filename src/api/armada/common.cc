#include "api/armada/common.h"

#include "base/strings.h"
#include "compat/armada/submit.pb.h"
#include "model/validation/queue_rules.h"
#include "views/queries/selector.h"

namespace berth::armada {

void AddHealth(Service& service) {
  Method& method =
      service.Query<Empty, api::HealthCheckResponse>("Health", [](const Empty& /*request*/) {
        api::HealthCheckResponse response;
        response.set_status(api::HealthCheckResponse::SERVING);
        return response;
      });
  method.low_latency = true;
  method.needs = Right::kNone;
}

Status QueueNotFound(Code code, const std::string& name) {
  return Error(code, "could not find queue \"{}\"", Printable(name.substr(0, limits::kTextBytes)));
}

std::optional<ParsedJobId> ParseUlid(const std::string& text) {
  const Result<ParsedJobId> id = ParseJobId(text);
  return id.ok() && id->submit_time_ms ? std::optional(*id) : std::nullopt;
}

Result<std::optional<Job>> FindByUlid(const Caller& caller, const std::string& id, const View& view,
                                      const History& history) {
  if (!ParseUlid(id)) return std::nullopt;
  const Result<FoundJob> found = FindJob(id, view.state, history);
  if (found.status().code() == Code::kNotFound) return std::nullopt;
  RETURN_IF_ERROR(found.status());
  RETURN_IF_ERROR(CheckMay(view.state, caller, Verb::kWatch, found->job));
  return found->job;
}

Result<bool> CanActOnAllJobs(const State& state, const Caller& caller, Verb verb,
                             const std::string& queue) {
  if (HasVerb(state, caller, verb, queue)) return true;
  if (HasVerb(state, caller, Verb::kSubmit, queue)) return false;
  return CheckVerb(state, caller, verb, queue);
}

void RedactEnvValues(const Caller& caller, api::Job& job) {
  if (ActsAs(caller, job.owner())) return;
  auto& pod = *job.mutable_pod_spec();
  for (auto* containers : {pod.mutable_initcontainers(), pod.mutable_containers()}) {
    for (auto& container : *containers) {
      for (auto& variable : *container.mutable_env()) variable.clear_value();
    }
  }
}

v1::Selection SelectJobSet(const std::string& queue, const std::string& job_set) {
  v1::Selection selection;
  selection.set_queue(queue);
  selection.set_job_set(job_set);
  selection.set_all_users(true);
  return selection;
}

std::string ExecutorOf(const std::string& node) { return std::string(SplitOnce(node, '/').before); }

std::string NodeNameOf(const std::string& node) {
  return std::string(SplitOnce(node, '/').after.value_or(""));
}

}  // namespace berth::armada
