// The services api.Executor and api.Node, and the bulk calls of api.QueueService: executor
// settings, and cancelling or preempting all jobs of an executor, a node or a queue.
#include "api/armada/common.h"
#include "api/armada/events.h"
#include "base/strings.h"
#include "compat/armada/executor.pb.h"
#include "compat/armada/queue.pb.h"
#include "model/validation/names.h"
#include "scheduler/feasibility/admission.h"
#include "server/engine/slices.h"

namespace berth::armada {
namespace {

Status CheckName(const char* field, const std::string& name) {
  return name.empty() ? Error(Code::kUnknown, "{}: it is needed", field)
                      : Within(field, ValidateText(name));
}

Result<Empty> UpsertSettings(Core& core, const api::ExecutorSettingsUpsertRequest& request,
                             const std::string& author) {
  RETURN_IF_ERROR(CheckName("name", request.name()));
  if (request.cordoned() && request.cordonreason().empty())
    return Error(Code::kUnknown, "cordonReason: cordoning needs one");
  return ToEmptyResult(
      core.PutExecutorCordon(request.name(), request.cordoned(), request.cordonreason(), author));
}

Result<Empty> DeleteSettings(Core& core, const api::ExecutorSettingsDeleteRequest& request,
                             const std::string& author) {
  RETURN_IF_ERROR(CheckName("name", request.name()));
  return ToEmptyResult(core.DeleteExecutorSettings(request.name(), author));
}

Result<Empty> DeleteExecutor(Core& core, const api::ExecutorDeleteRequest& request,
                             const std::string& author) {
  RETURN_IF_ERROR(CheckName("name", request.name()));
  core.agents().DeleteExecutor(request.name(), author);
  return Empty();
}

// Selects the jobs that a bulk cancel or preemption applies to.
class BulkActionFilter {
 public:
  explicit BulkActionFilter(const stored::BulkAction& action)
      : action_(action),
        queues_(action.queues().begin(), action.queues().end()),
        classes_(action.priority_classes().begin(), action.priority_classes().end()),
        pools_(action.pools().begin(), action.pools().end()) {}

  bool Matches(const State& state, const Job& job) const {
    const v1::Run* run = job.state == v1::JOB_STATE_ACTIVE ? job.LiveRun() : nullptr;
    const bool in_state = run != nullptr
                              ? std::ranges::count(action_.run_states(), run->state()) > 0
                              : job.state == v1::JOB_STATE_QUEUED && action_.queued();
    if (!in_state || !Allows(queues_, job.shared().queue) ||
        !Allows(classes_, job.needs().class_name))
      return false;
    if (action_.preempts() && !job.needs().preemptible) return false;
    if (run == nullptr) return job.shared().queue == action_.name();
    const Node& node = *state.nodes.Find(job.progress().node_id());
    const std::string& place = action_.kind() == v1::CORDON_KIND_QUEUE  ? job.shared().queue
                               : action_.kind() == v1::CORDON_KIND_NODE ? node.name()
                                                                        : node.spec().executor();
    return place == action_.name() && Allows(pools_, node.description->pool);
  }

  // Applies the filter on pools to a queued job, which counts as being in the first of its pools.
  // Matches has already applied it to jobs that have a run.
  bool AllowsPoolOf(const Job& job, Admission& admission) {
    if (pools_.empty() || job.state != v1::JOB_STATE_QUEUED) return true;
    const auto [known, is_new] = allowed_.try_emplace(&job.needs());
    if (is_new) known->second = pools_.contains(admission.FirstPool(Shape::Of(job.shared().needs)));
    return known->second;
  }

 private:
  static bool Allows(const std::set<std::string>& names, const std::string& name) {
    return names.empty() || names.contains(name);
  }

  stored::BulkAction action_;
  std::set<std::string> queues_;
  std::set<std::string> classes_;
  std::set<std::string> pools_;
  // Caches the results of AllowsPoolOf.
  std::map<const Requirements*, bool> allowed_;
};

// Finds the jobs in the current view, and then changes them in slices on the core's thread. Each
// slice checks again that its jobs still match.
void RunBulkAction(Server& server, const Caller& caller, const stored::BulkAction& action,
                   const Reply<Empty>& reply) {
  const auto view = server.feed().view();
  const auto filter = std::make_shared<BulkActionFilter>(action);
  Admission admission(view->state, server.policy());
  std::vector<JobRange> ranges;
  view->state.ForEachJob([&](const Job& job) {
    if (filter->Matches(view->state, job) && filter->AllowsPoolOf(job, admission))
      ranges.push_back(job.range());
  });

  // An empty range at the front stands for the action's entry in control history, so that the entry
  // is committed with the first slice of jobs.
  ranges.insert(ranges.begin(), JobRange());
  const auto slice = [=, author = caller.user](Core& core, std::span<const JobRange> some) {
    if (some.front().number == 0) core.Record(action, author);
    const std::vector<JobRange> chosen = StillMatching(
        core.state(), some, [&](const Job& job) { return filter->Matches(core.state(), job); });
    return action.preempts()
               ? core.Preempt(chosen, author, kBulkPreemption)
               : core.Cancel(chosen, author, "with the other jobs of " + action.name());
  };
  RunInSlices(server.engine(), std::move(ranges), slice, ReplyOnSuccess(reply, Empty()),
              action.preempts() ? OnFullDisk::kRefuse : ReserveIfAdministrator(caller));
}

Status ReadStates(const api::QueueCancelRequest& request, stored::BulkAction& action) {
  const std::set<int> states(request.jobstates().begin(), request.jobstates().end());
  for (const int state : states) {
    if (state != api::QUEUED && state != api::LEASED && state != api::PENDING &&
        state != api::RUNNING) {
      return Error(
          Code::kUnknown, "jobStates: {} is not one of QUEUED, LEASED, PENDING and RUNNING",
          api::JobState_IsValid(state) ? api::JobState_Name(state) : std::to_string(state));
    }
  }
  action.set_queued(states.contains(api::QUEUED));
  if (states.contains(api::LEASED) || states.contains(api::PENDING))
    action.add_run_states(v1::RUN_STATE_LEASED);
  if (states.contains(api::RUNNING)) action.add_run_states(v1::RUN_STATE_RUNNING);
  return Ok();
}

// Reads any of the six bulk requests, which differ in the fields that they have.
template <class Request>
Result<stored::BulkAction> ActionOf(const Request& request, v1::CordonKind kind, bool preempts) {
  RETURN_IF_ERROR(CheckName("name", request.name()));
  if (request.ByteSizeLong() > limits::kSpecBytes)
    return Invalid("the lists of names are larger than the limit of 4Mi");
  stored::BulkAction action;
  action.set_kind(kind);
  action.set_preempts(preempts);
  action.set_name(request.name());
  *action.mutable_priority_classes() = request.priorityclasses();
  if constexpr (requires { request.pools(); }) *action.mutable_pools() = request.pools();
  if constexpr (requires { request.executor(); }) {
    RETURN_IF_ERROR(CheckName("executor", request.executor()));
    action.set_name(request.executor() + "/" + request.name());
  }
  if constexpr (requires { request.queues(); }) {
    // As in Armada, no queues match no job. An action without states achieves that.
    if (request.queues().empty()) return action;
    *action.mutable_queues() = request.queues();
  }
  if constexpr (requires { request.jobstates(); }) {
    RETURN_IF_ERROR(ReadStates(request, action));
  } else {
    action.add_run_states(v1::RUN_STATE_LEASED);
    action.add_run_states(v1::RUN_STATE_RUNNING);
  }
  return action;
}

template <class Request>
void AddBulk(Service& service, const char* name, v1::CordonKind kind) {
  const bool preempts = std::string_view(name).starts_with("Preempt");
  service
      .Unary<Request, Empty>(
          name,
          [=](Server& server, const Caller& caller, const Request& request,
              const Reply<Empty>& reply) {
            const Result<stored::BulkAction> action = ActionOf(request, kind, preempts);
            action.ok() ? RunBulkAction(server, caller, *action, reply) : reply(action.status());
          })
      .needs = preempts ? Right::kPreemptAnyJobs : Right::kCancelAnyJobs;
}

}  // namespace

void AddExecutors(Server& server, Services& services) {
  Service executors(server, services, "api.Executor");
  executors.Command<api::ExecutorSettingsUpsertRequest, Empty>(
      "UpsertExecutorSettings", UpsertSettings, OnFullDisk::kUseReserve);
  executors.Command<api::ExecutorSettingsDeleteRequest, Empty>("DeleteExecutorSettings",
                                                               DeleteSettings);
  executors.Command<api::ExecutorDeleteRequest, Empty>("DeleteExecutor", DeleteExecutor);
  executors.Allow(Right::kUpdateExecutorSettings,
                  {"UpsertExecutorSettings", "DeleteExecutorSettings", "DeleteExecutor"});
  AddBulk<api::ExecutorCancelRequest>(executors, "CancelOnExecutor", v1::CORDON_KIND_EXECUTOR);
  AddBulk<api::ExecutorPreemptRequest>(executors, "PreemptOnExecutor", v1::CORDON_KIND_EXECUTOR);
  Service nodes(server, services, "api.Node");
  AddBulk<api::NodeCancelRequest>(nodes, "CancelOnNode", v1::CORDON_KIND_NODE);
  AddBulk<api::NodePreemptRequest>(nodes, "PreemptOnNode", v1::CORDON_KIND_NODE);
  Service queues(server, services, "api.QueueService");
  AddBulk<api::QueueCancelRequest>(queues, "CancelOnQueue", v1::CORDON_KIND_QUEUE);
  AddBulk<api::QueuePreemptRequest>(queues, "PreemptOnQueue", v1::CORDON_KIND_QUEUE);
}

}  // namespace berth::armada
