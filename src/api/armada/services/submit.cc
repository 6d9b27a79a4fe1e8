// The call api.Submit/SubmitJobs, which converts Armada's job items to specs and submits them.
#include "api/armada/common.h"
#include "api/armada/validation.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "jobfile/armada/annotations.h"
#include "model/validation/queue_rules.h"
#include "model/validation/spec.h"
#include "pod/armada_job.h"
#include "server/jobs/submission.h"

namespace berth::armada {
namespace {

constexpr size_t kMaxJobSetBytes = 1023;
// The limit on the total size of the converted specs. They can be much larger than the request,
// because a spec holds its pod twice and has environment variables expanded.
constexpr size_t kMaxConvertedBytes = limits::kRequestBytes;

// Checks that the members of a gang within one request agree on its terms. `gangs` has the terms
// seen so far, by gang id. Members from different requests are compared by the core, which rejects
// the jobs instead of failing the call.
Status CheckGang(const v1::JobSpec& spec, std::map<std::string, std::string>& gangs) {
  if (!spec.has_gang()) return Ok();
  const std::string terms = SerializeStably(spec.gang()) + spec.priority_class();
  if (gangs.try_emplace(spec.gang().id(), terms).first->second == terms) return Ok();
  return Invalid(
      "annotations: the members of gang {} differ in cardinality, priority class or uniformity "
      "label",
      Quoted(spec.gang().id()));
}

Result<SubmitCommand> Prepare(Server& server, const Caller& caller, api::JobSubmitRequest request) {
  const auto view = server.feed().view();
  const Queue* queue = FindOpenQueue(view->state, request.queue());
  if (queue == nullptr) return QueueNotFound(Code::kPermissionDenied, request.queue());
  RETURN_IF_ERROR(CheckVerb(view->state, caller, Verb::kSubmit, request.queue()));
  if (request.job_set_id().empty() || request.job_set_id().size() > kMaxJobSetBytes)
    return Invalid("jobSetId: it needs from 1 to {} bytes", kMaxJobSetBytes);
  if (request.job_request_items().empty()) return SubmitCommand();
  if (static_cast<size_t>(request.job_request_items_size()) > limits::kJobsPerRequest) {
    return Invalid("jobRequestItems: there are more than the limit of {}", limits::kJobsPerRequest);
  }

  const bool queue_sets_time = queue->settings->defaults().time_limit_ms() > 0 ||
                               queue->settings->maxima().time_limit_ms() > 0;
  v1::SubmitRequest converted;
  std::map<std::string, std::string> gangs;
  size_t bytes = 0;
  RETURN_IF_ERROR(
      ForEachAt("jobRequestItems", *request.mutable_job_request_items(),
                [&](api::JobSubmitRequestItem& item) {
                  RETURN_IF_ERROR(ValidateItem(item, server.policy()));
                  v1::JobSpec& spec = *converted.add_jobs();
                  ASSIGN_OR_RETURN(
                      spec, FromAnnotatedJob(std::move(item), /*with_deadline=*/!queue_sets_time));
                  spec.set_queue(request.queue());
                  spec.set_job_set(request.job_set_id());
                  bytes += spec.ByteSizeLong();
                  if (bytes > kMaxConvertedBytes)
                    return Invalid("podSpec: the jobs up to here are over the limit of {}",
                                   FormatBytes(kMaxConvertedBytes));
                  return CheckGang(spec, gangs);
                }));
  return PrepareSubmit(
      converted, caller.user,
      {.loose_keys = true, .rejects = true, .ulids_name_arrays = true, .shortens_grace = true});
}

// Rewrites an error about one job of the submission with Armada's field names and status codes.
Status Translate(const Status& error, const std::string& queue) {
  const std::optional<JobAtFault> fault = FindJobAtFault(error);
  if (!fault) return error;
  if (error.code() == Code::kNotFound) return QueueNotFound(Code::kPermissionDenied, queue);
  return Invalid("jobRequestItems[{}]: {}", fault->index, fault->problem);
}

void SubmitJobs(Server& server, const Caller& caller, api::JobSubmitRequest request,
                const Reply<api::JobSubmitResponse>& reply) {
  const std::string queue = request.queue();
  Result<SubmitCommand> command = Prepare(server, caller, std::move(request));
  if (!command.ok()) return reply(Translate(command.status(), queue));
  if (command->jobs.entries().empty()) return reply(api::JobSubmitResponse());
  Submit(server, caller, *std::move(command),
         [reply, queue](const Result<std::vector<Admitted>>& admitted) {
           if (!admitted.ok()) return reply(Translate(admitted.status(), queue));
           api::JobSubmitResponse response;
           for (const Admitted& job : *admitted)
             response.add_job_response_items()->set_job_id(Ulid(job.first, job.time));
           reply(std::move(response));
         });
}

}  // namespace

void AddSubmit(Server& server, Services& services) {
  Service service(server, services, "api.Submit");
  service.Unary<api::JobSubmitRequest, api::JobSubmitResponse>("SubmitJobs", SubmitJobs)
      .low_latency = true;
  service.Allow(Right::kUse, {"SubmitJobs"});
  AddHealth(service);
}

}  // namespace berth::armada
