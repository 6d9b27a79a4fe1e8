// The service api.Jobs, which looks up the status, details and errors of jobs and runs.
#include "api/armada/common.h"
#include "api/armada/events.h"
#include "base/strings.h"
#include "compat/armada/query.pb.h"
#include "model/validation/queue_rules.h"
#include "pod/armada_job.h"
#include "pod/namespaces.h"
#include "views/queries/job_scan.h"

namespace berth::armada {
namespace {

using Ids = google::protobuf::RepeatedPtrField<std::string>;

constexpr int kMaxIds = 500;

std::string UlidOf(const Job& job) { return Ulid(job.id(), job.submission->time); }

api::JobState StateOf(const Job& job) {
  switch (job.state) {
    case v1::JOB_STATE_QUEUED: return api::QUEUED;
    case v1::JOB_STATE_ACTIVE:
      return job.LastRun()->state() == v1::RUN_STATE_LEASED ? api::LEASED : api::RUNNING;
    case v1::JOB_STATE_SUCCEEDED: return api::SUCCEEDED;
    case v1::JOB_STATE_FAILED: return api::FAILED;
    case v1::JOB_STATE_CANCELLED: return api::CANCELLED;
    case v1::JOB_STATE_PREEMPTED: return api::PREEMPTED;
    case v1::JOB_STATE_REJECTED: return api::REJECTED;
    default: return api::UNKNOWN;
  }
}

api::JobRunState StateOf(const Job& job, const v1::Run& run) {
  if (&run == job.LastRun()) {
    if (job.state == v1::JOB_STATE_CANCELLED && run.end().cause() != v1::CAUSE_PREEMPTED &&
        !run.end().retried())
      return api::RUN_STATE_CANCELLED;
    if (job.state == v1::JOB_STATE_PREEMPTED) return api::RUN_STATE_PREEMPTED;
    if (job.state == v1::JOB_STATE_SUCCEEDED) return api::RUN_STATE_SUCCEEDED;
  }
  if (!run.has_end())
    return run.state() == v1::RUN_STATE_LEASED ? api::RUN_STATE_LEASED : api::RUN_STATE_RUNNING;
  if (run.end().cause() == v1::CAUSE_LOST) return api::RUN_STATE_LEASE_EXPIRED;
  return run.end().cause() == v1::CAUSE_PREEMPTED ? api::RUN_STATE_PREEMPTED
                                                  : api::RUN_STATE_FAILED;
}

api::JobRunDetails DescribeRun(const Job& job, const v1::Run& run) {
  api::JobRunDetails out;
  out.set_job_id(UlidOf(job));
  out.set_run_id(RunIdOf(out.job_id(), run.number()));
  out.set_state(StateOf(job, run));
  out.set_cluster(ExecutorOf(run.node()));
  out.set_node(NodeNameOf(run.node()));
  SetTimestamp(run.lease_time_us(), *out.mutable_leased_ts());
  if (run.start_time_us() != 0) {
    SetTimestamp(run.start_time_us(), *out.mutable_pending_ts());
    SetTimestamp(run.start_time_us(), *out.mutable_started_ts());
  }
  if (run.has_end()) SetTimestamp(run.end().end_time_us(), *out.mutable_finished_ts());
  return out;
}

api::JobDetails DescribeJob(const Job& job, const api::JobDetailsRequest& request) {
  const stored::Progress& progress = job.progress();
  api::JobDetails out;
  out.set_job_id(UlidOf(job));
  out.set_queue(job.shared().queue);
  out.set_jobset(job.shared().job_set);
  out.set_namespace_(job.shared().tag.empty() ? kDefaultNamespace : job.shared().tag);
  out.set_state(StateOf(job));
  int64_t changed = Micros(job.submission->time);
  SetTimestamp(changed, *out.mutable_submitted_ts());
  if (const v1::Run* run = job.LastRun()) {
    out.set_latest_run_id(RunIdOf(out.job_id(), run->number()));
    changed = std::max({run->lease_time_us(), run->start_time_us(), run->end().end_time_us()});
  }
  SetTimestamp(HasEnded(job.state) ? progress.end_time_us() : changed,
               *out.mutable_last_transition_ts());
  if (job.state == v1::JOB_STATE_CANCELLED) {
    SetTimestamp(progress.end_time_us(), *out.mutable_cancel_ts());
    out.set_cancel_reason(progress.remark());
    out.set_cancel_user(progress.cancelled_by());
  }
  if (request.expand_job_spec())
    *out.mutable_job_spec() =
        ToArmadaJob(job.submission->Spec(), out.job_id(), job.shared().owner, job.submission->time);
  if (request.expand_job_run()) {
    for (const v1::Run& run : job.runs()) *out.add_job_runs() = DescribeRun(job, run);
  }
  return out;
}

std::string ErrorOf(const Job& job) {
  if (job.state == v1::JOB_STATE_REJECTED || job.state == v1::JOB_STATE_PREEMPTED)
    return job.progress().reason();
  const v1::Run* run = job.LastRun();
  if (job.state == v1::JOB_STATE_FAILED)
    return DescribeFailure(run->end(), job.progress().reason());
  return run != nullptr && run->end().retried() ? DescribeFailure(run->end(), run->end().message())
                                                : "";
}

// Calls `visit` for each id that names a job, and skips the others. Fails if the caller may not
// watch one of the jobs.
Status ForEachJob(Server& server, const Caller& caller, const Ids& ids,
                  const std::function<void(const std::string&, const Job&)>& visit) {
  if (ids.size() > kMaxIds)
    return Error(Code::kUnknown, "{} ids are more than the limit of {}", ids.size(), kMaxIds);
  const auto view = server.feed().view();
  for (const std::string& id : ids) {
    ASSIGN_OR_RETURN(const std::optional<Job> job,
                     FindByUlid(caller, id, *view, server.views().history()));
    if (job) visit(id, *job);
  }
  return Ok();
}

Result<api::JobStatusResponse> GetStatus(Server& server, const Caller& caller,
                                         const api::JobStatusRequest& request) {
  api::JobStatusResponse response;
  auto& states = *response.mutable_job_states();
  RETURN_IF_ERROR(
      ForEachJob(server, caller, request.job_ids(),
                 [&](const std::string& id, const Job& job) { states[id] = StateOf(job); }));
  for (const std::string& id : request.job_ids()) states.insert({id, api::UNKNOWN});
  return response;
}

Result<api::JobStatusResponse> GetStatusByUri(
    Server& server, const Caller& caller, const api::JobStatusUsingExternalJobUriRequest& request) {
  if (request.queue().empty() || request.jobset().empty() || request.external_job_uri().empty())
    return Invalid("queue, jobset and externalJobUri are all needed");
  const auto view = server.feed().view();
  const History& history = server.views().history();
  RETURN_IF_ERROR(CanActOnAllJobs(view->state, caller, Verb::kWatch, request.queue()).status());
  ASSIGN_OR_RETURN(const Selector selector,
                   Selector::Resolve(SelectJobSet(request.queue(), request.jobset()),
                                     ViewerOf(view->state, caller), view->state, history));
  api::JobStatusResponse response;
  RETURN_IF_ERROR(JobScan(view, history, selector, selector.spans()).ForEach([&](const Job& job) {
    // The substring search rules out nearly every other job without parsing its spec.
    if (job.shared().content.find(request.external_job_uri()) != std::string::npos &&
        ExternalUriOf(job.shared().Parse().spec()) == request.external_job_uri()) {
      (*response.mutable_job_states())[UlidOf(job)] = StateOf(job);
    }
  }));
  return response;
}

Result<api::JobDetailsResponse> GetDetails(Server& server, const Caller& caller,
                                           const api::JobDetailsRequest& request) {
  api::JobDetailsResponse response;
  RETURN_IF_ERROR(
      ForEachJob(server, caller, request.job_ids(), [&](const std::string& id, const Job& job) {
        api::JobDetails& details = (*response.mutable_job_details())[id] =
            DescribeJob(job, request);
        if (details.has_job_spec()) RedactEnvValues(caller, *details.mutable_job_spec());
      }));
  return response;
}

Result<api::JobErrorsResponse> GetErrors(Server& server, const Caller& caller,
                                         const api::JobErrorsRequest& request) {
  api::JobErrorsResponse response;
  RETURN_IF_ERROR(
      ForEachJob(server, caller, request.job_ids(), [&](const std::string& id, const Job& job) {
        (*response.mutable_job_errors())[id] = ErrorOf(job);
      }));
  return response;
}

Result<api::JobRunDetailsResponse> GetRunDetails(Server& server, const Caller& caller,
                                                 const api::JobRunDetailsRequest& request) {
  Ids jobs;
  for (const std::string& id : request.run_ids()) jobs.Add(std::string(SplitOnce(id, '-').before));
  api::JobRunDetailsResponse response;
  RETURN_IF_ERROR(ForEachJob(server, caller, jobs, [&](const std::string& ulid, const Job& job) {
    for (const v1::Run& run : job.runs()) {
      const std::string id = RunIdOf(ulid, run.number());
      if (std::ranges::count(request.run_ids(), id) > 0)
        (*response.mutable_job_run_details())[id] = DescribeRun(job, run);
    }
  }));
  return response;
}

Result<api::GetActiveQueuesResponse> GetActiveQueues(
    Server& server, const api::GetActiveQueuesRequest& /*request*/) {
  const auto view = server.feed().view();
  std::set<std::pair<std::string_view, std::string_view>> active;
  view->state.ForEachJob([&](const Job& job) {
    if (job.state == v1::JOB_STATE_ACTIVE)
      active.emplace(view->state.nodes.Find(job.progress().node_id())->description->pool,
                     job.shared().queue);
  });
  api::GetActiveQueuesResponse response;
  for (const auto& [pool, queue] : active)
    (*response.mutable_active_queues_by_pool())[std::string(pool)].add_queues(std::string(queue));
  return response;
}

}  // namespace

void AddQueries(Server& server, Services& services) {
  Service service(server, services, "api.Jobs");
  service.Query("GetJobStatus", GetStatus);
  service.Query("GetJobStatusUsingExternalJobUri", GetStatusByUri);
  service.Query("GetJobDetails", GetDetails);
  service.Query("GetJobErrors", GetErrors);
  service.Query("GetJobRunDetails", GetRunDetails);
  service.Query("GetActiveQueues", GetActiveQueues);
  service.Allow(Right::kUse, {"GetJobStatus", "GetJobStatusUsingExternalJobUri", "GetJobDetails",
                              "GetJobErrors", "GetJobRunDetails", "GetActiveQueues"});
}

}  // namespace berth::armada
