// The calls of api.Submit that cancel, preempt and reprioritize jobs, by id or by job set.
#include "api/armada/common.h"
#include "api/armada/events.h"
#include "base/strings.h"
#include "core/jobs/user_limits.h"
#include "model/validation/names.h"
#include "model/validation/queue_rules.h"
#include "pod/armada_job.h"
#include "server/engine/slices.h"
#include "views/queries/job_scan.h"

namespace berth::armada {
namespace {

constexpr size_t kMaxReasonBytes = 50;

// A validated request to change jobs of one job set.
struct Change {
  std::string queue;
  std::string job_set;
  std::string author;
  bool all_owners = false;  // If false, only the author's own jobs are changed.
  bool by_administrator = false;
  OnFullDisk on_full_disk = OnFullDisk::kRefuse;
  // The event that watchers get for each job before the change itself, such as JobCancellingEvent.
  // It may be unset for a change to a whole job set.
  api::EventMessage notice;
  // Jobs for which this is false are skipped.
  std::function<bool(const Job&)> applies = [](const Job& /*job*/) { return true; };
  // Makes the change, on the core's thread, and returns the number of jobs changed.
  std::function<int64_t(Core&, std::span<const JobRange>)> run;
};

// Validates the fields that all these requests have, and checks the caller's permissions.
template <class Request>
Result<Change> PrepareChange(Server& server, const Caller& caller, Verb verb,
                             const Request& request) {
  if (request.queue().empty()) return Invalid("queue: it is needed");
  if (request.job_set_id().empty()) return Invalid("jobSetId: it is needed");
  RETURN_IF_ERROR(Within("jobSetId", ValidateText(request.job_set_id())));
  if constexpr (requires { request.reason(); }) {
    if (request.reason().size() > kMaxReasonBytes)
      return Invalid("reason: it is longer than the limit of {} bytes", kMaxReasonBytes);
  }
  const auto view = server.feed().view();
  if (view->state.queues.Find(request.queue()) == nullptr)
    return QueueNotFound(Code::kUnknown, request.queue());
  ASSIGN_OR_RETURN(const bool all_owners,
                   CanActOnAllJobs(view->state, caller, verb, request.queue()));
  if constexpr (requires { request.job_ids(); }) {
    for (const std::string& id : request.job_ids()) {
      const auto written = all_owners ? std::nullopt : ParseUlid(id);
      const Job* job = written ? view->state.FindJob({written->number, *written->index}) : nullptr;
      if (job != nullptr) RETURN_IF_ERROR(CheckMay(view->state, caller, verb, *job));
    }
  }
  return Change{request.queue(), request.job_set_id(), caller.user, all_owners,
                caller.Has(Right::kAdminister)};
}

// Validates the ids, and drops duplicates while keeping the order.
Result<std::vector<std::string>> DistinctIds(
    const google::protobuf::RepeatedPtrField<std::string>& written) {
  if (static_cast<size_t>(written.size()) > limits::kJobsPerRequest)
    return Invalid("jobIds: there are more than the limit of {}", limits::kJobsPerRequest);
  std::vector<std::string> ids;
  std::set<std::string_view> seen;
  for (const std::string& id : written) {
    if (id.size() > limits::kIdentifierBytes)
      return Invalid("jobIds: {} is too long for an id", Quoted(id));
    if (seen.insert(id).second) ids.push_back(id);
  }
  return ids;
}

// Changes the listed jobs, in slices. As in Armada, watchers get the notice for every id, even one
// that is unknown or belongs to another job set. If the author may change only their own jobs, the
// notice is sent only for the jobs that match.
void ChangeIds(Server& server, const Change& change, std::vector<std::string> ids,
               Reply<int64_t> reply) {
  const auto slice = [change](Core& core, std::span<const std::string> some) -> Result<int64_t> {
    std::vector<JobRange> ranges;
    for (const std::string& id : some) {
      const auto written = ParseUlid(id);
      if (!written) continue;
      const JobId wanted{written->number, *written->index};
      const Job* job = core.state().FindJob(wanted);
      if (job != nullptr && Micros(job->submission->time) / 1000 == written->submit_time_ms &&
          job->shared().queue == change.queue && job->shared().job_set == change.job_set &&
          (change.all_owners || job->shared().owner == change.author) && change.applies(*job)) {
        ranges.push_back(JobRange::Of(wanted));
      }
    }
    if (!change.by_administrator)
      RETURN_IF_ERROR(CheckMaySplit(core.model(), core.policy(), ranges));
    if (change.all_owners) {
      for (const std::string& id : some)
        core.Notify(change.queue, change.job_set, change.author, MakeNotice(change.notice, id));
    } else {
      core.Notify(ranges, change.author, MakeNotice(change.notice, ""));
    }
    return change.run(core, ranges);
  };
  RunInSlices(server.engine(), std::move(ids), slice, std::move(reply), change.on_full_disk);
}

Result<std::vector<JobRange>> FindInJobSet(Server& server, const Change& change) {
  const auto view = server.feed().view();
  const History& history = server.views().history();
  v1::Selection selection = SelectJobSet(change.queue, change.job_set);
  selection.set_all_users(change.all_owners);
  ASSIGN_OR_RETURN(Selector selector,
                   Selector::Resolve(selection, Viewer{change.author}, view->state, history));
  std::vector<JobRange> ranges;
  RETURN_IF_ERROR(JobScan(view, history, std::move(selector), {}).ForEach([&](const Job& job) {
    if (!HasEnded(job.state) && change.applies(job)) ranges.push_back(job.range());
  }));
  return ranges;
}

void ChangeJobSet(Server& server, const Change& change, Reply<int64_t> reply) {
  Result<std::vector<JobRange>> ranges = FindInJobSet(server, change);
  if (!ranges.ok()) return reply(ranges.status());
  const auto slice = [change](Core& core, std::span<const JobRange> found) {
    const std::vector<JobRange> some = StillMatching(core.state(), found, change.applies);
    if (change.notice.events_case() != api::EventMessage::EVENTS_NOT_SET)
      core.Notify(some, change.author, MakeNotice(change.notice, ""));
    return change.run(core, some);
  };
  RunInSlices(server.engine(), *std::move(ranges), slice, std::move(reply), change.on_full_disk);
}

template <class Request>
Result<Change> PrepareCancel(Server& server, const Caller& caller, const Request& request) {
  ASSIGN_OR_RETURN(Change change, PrepareChange(server, caller, Verb::kCancel, request));
  change.on_full_disk = ReserveIfAdministrator(caller);
  change.notice.mutable_cancelling()->set_requestor(caller.user);
  change.run = [author = caller.user, reason = request.reason()](Core& core, auto ranges) {
    return core.Cancel(ranges, author, reason);
  };
  return change;
}

// Each of the four handlers below either returns an error without replying, or returns Ok and
// replies later.
Status CancelJobs(Server& server, const Caller& caller, api::JobCancelRequest request,
                  const Reply<api::CancellationResult>& reply) {
  if (!request.job_id().empty()) request.add_job_ids(request.job_id());
  ASSIGN_OR_RETURN(Change change, PrepareCancel(server, caller, request));
  ASSIGN_OR_RETURN(std::vector<std::string> ids, DistinctIds(request.job_ids()));
  api::CancellationResult result;
  result.mutable_cancelled_ids()->Add(ids.begin(), ids.end());
  if (ids.empty()) {
    result.add_cancelled_ids("");
    ChangeJobSet(server, change, ReplyOnSuccess(reply, result));
  } else {
    ChangeIds(server, change, std::move(ids), ReplyOnSuccess(reply, result));
  }
  return Ok();
}

Status CancelJobSet(Server& server, const Caller& caller, const api::JobSetCancelRequest& request,
                    const Reply<Empty>& reply) {
  ASSIGN_OR_RETURN(Change change, PrepareCancel(server, caller, request));
  if (std::set<int> states(request.filter().states().begin(), request.filter().states().end());
      !states.empty()) {
    const size_t of_runs = states.erase(api::PENDING) + states.erase(api::RUNNING);
    if (of_runs == 1)
      return Error(Code::kUnknown, "filter.states: PENDING and RUNNING go only together");
    change.applies = [active = of_runs > 0, queued = !states.empty()](const Job& job) {
      return job.state == v1::JOB_STATE_QUEUED ? queued : active;
    };
  }
  ChangeJobSet(server, change, ReplyOnSuccess(reply, Empty()));
  return Ok();
}

Status PreemptJobs(Server& server, const Caller& caller, const api::JobPreemptRequest& request,
                   const Reply<api::PreemptionResult>& reply) {
  ASSIGN_OR_RETURN(Change change, PrepareChange(server, caller, Verb::kPreempt, request));
  ASSIGN_OR_RETURN(std::vector<std::string> ids, DistinctIds(request.job_ids()));
  change.notice.mutable_preempting()->set_requestor(caller.user);
  change.notice.mutable_preempting()->set_reason(request.reason());
  change.applies = [](const Job& job) { return job.needs().preemptible; };
  change.run = [author = caller.user, reason = request.reason()](Core& core, auto ranges) {
    return core.Preempt(ranges, author, reason);
  };
  api::PreemptionResult result;
  for (const std::string& id : ids) (*result.mutable_preemption_results())[id];
  ChangeIds(server, change, std::move(ids), ReplyOnSuccess(reply, result));
  return Ok();
}

Status ReprioritizeJobs(Server& server, const Caller& caller,
                        const api::JobReprioritizeRequest& request,
                        const Reply<api::JobReprioritizeResponse>& reply) {
  ASSIGN_OR_RETURN(Change change, PrepareChange(server, caller, Verb::kReprioritize, request));
  ASSIGN_OR_RETURN(std::vector<std::string> ids, DistinctIds(request.job_ids()));
  const int32_t priority = FromArmadaPriority(request.new_priority());
  change.run = [author = caller.user, priority](Core& core, auto ranges) {
    return core.Reprioritize(ranges, author, priority);
  };
  api::JobReprioritizeResponse response;
  auto& results = *response.mutable_reprioritization_results();
  if (ids.empty()) {
    results["all jobs in job set " + change.job_set];
    ChangeJobSet(server, change, ReplyOnSuccess(reply, response));
    return Ok();
  }
  for (const std::string& id : ids) results[id];
  change.notice.mutable_reprioritizing()->set_requestor(caller.user);
  change.notice.mutable_reprioritizing()->set_new_priority(ToArmadaPriority(priority));
  ChangeIds(server, change, std::move(ids), ReplyOnSuccess(reply, response));
  return Ok();
}

// Adapts one of those handlers, so that an error that it returns becomes the reply.
template <class Serve>
auto ReplyWithErrors(Serve serve) {
  return [serve](Server& server, const Caller& caller, auto&& request, const auto& reply) {
    if (const Status refusal =
            serve(server, caller, std::forward<decltype(request)>(request), reply);
        !refusal.ok())
      reply(refusal);
  };
}

}  // namespace

void AddJobChanges(Server& server, Services& services) {
  Service service(server, services, "api.Submit");
  service.Unary<api::JobCancelRequest, api::CancellationResult>("CancelJobs",
                                                                ReplyWithErrors(CancelJobs));
  service.Unary<api::JobSetCancelRequest, Empty>("CancelJobSet", ReplyWithErrors(CancelJobSet));
  service.Unary<api::JobPreemptRequest, api::PreemptionResult>("PreemptJobs",
                                                               ReplyWithErrors(PreemptJobs));
  service.Unary<api::JobReprioritizeRequest, api::JobReprioritizeResponse>(
      "ReprioritizeJobs", ReplyWithErrors(ReprioritizeJobs));
  service.Allow(Right::kUse, {"CancelJobs", "CancelJobSet", "PreemptJobs", "ReprioritizeJobs"});
}

}  // namespace berth::armada
