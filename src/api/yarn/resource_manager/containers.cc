#include "api/yarn/resource_manager/containers.h"

#include "api/yarn/resource_manager/applications.h"
#include "api/yarn/resource_manager/asks.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace berth::yarn {
namespace {

// How often the end of a container saves the application's usage. The application's record is too
// large to store each time.
constexpr Duration kUsageSaveInterval = std::chrono::minutes(1);
constexpr std::string_view kOutOfTime = "it reached the time limit of its queue";

wire::ContainerStatus CompletedStatus(const wire::ContainerId& id, int exit_status,
                                      std::string_view why) {
  wire::ContainerStatus status;
  *status.mutable_id() = id;
  status.set_state(wire::CONTAINER_COMPLETE);
  status.set_exit_status(exit_status);
  status.set_diagnostics(Shorten(why, kDiagnosticsBytes));
  return status;
}

// Returns the job if its run is live. The run may have ended before this plugin gets the event.
const Job* LiveJob(const Context& context, JobId id) {
  const Job* job = context.state().jobs.Find(id);
  return job != nullptr && job->LiveRun() != nullptr ? job : nullptr;
}

// Adds the container to the context's indexes, and starts the timer for its queue's time limit.
Container& AddContainer(Context& context, Application& application, stored::YarnContainer record,
                        const Job& job) {
  Container& container = context.containers[record.job()];
  container.record = std::move(record);
  container.application = &application;
  container.node = job.progress().node_id();
  application.containers[{container.id().attempt().number(), container.id().number()}] = &container;
  application.used.Add(ToResources(container.record.container().size()));
  context.jobs_on[container.node].insert(container.record.job());
  if (const Duration limit = job.needs().time_limit; limit > Duration()) {
    const Time end = FromMicros(job.LiveRun()->lease_time_us()) + limit;
    container.time_limit = context.After(end - context.front_ends().now().wall, [&container] {
      // The next heartbeat tells the NodeManager to stop a container that has a completion.
      if (!container.completion)
        container.completion =
            CompletedStatus(container.id(), kKilledByResourceManager, kOutOfTime);
    });
  }
  return container;
}

v1::RunEnd RunEndOf(const wire::ContainerStatus& status) {
  v1::RunEnd end;
  const int code = status.exit_status();
  const std::string_view first_line = SplitOnce(Trim(status.diagnostics()), '\n').before;
  end.set_message(Shorten(first_line, limits::kTextBytes));
  if (code >= 0) {
    end.set_cause(v1::CAUSE_EXITED);
    end.set_exit_code(code);
    end.set_message(code == 0 ? "" : fmt::format("exited with code {}", code));
  } else if (code == kKilledExceededPmem || code == kKilledExceededVmem) {
    end.set_cause(v1::CAUSE_OUT_OF_MEMORY);
  } else if (status.diagnostics() == kOutOfTime) {
    end.set_cause(v1::CAUSE_TIMED_OUT);
  } else if (code == kAborted || code == kDisksFailed) {
    end.set_cause(v1::CAUSE_LOST);
  } else {
    end.set_cause(code <= kPreempted && code >= kKilledAfterAppCompletion ? v1::CAUSE_STOPPED
                                                                          : v1::CAUSE_START_FAILED);
  }
  // A NodeManager appends the tail of the container's stderr to the diagnostics.
  if (code != 0 && first_line != Trim(status.diagnostics()))
    end.set_output_tail(status.diagnostics());
  return end;
}

// Reports `container.completion` to the core as the end of the run. The container stays until
// OnJobEvent gets the resulting event.
void EndRun(Context& context, Container& container) {
  const Job* job = LiveJob(context, container.job());
  if (job == nullptr) return;
  v1::RunEnd end = RunEndOf(*container.completion);
  if (job->IsTerminating() && end.cause() == v1::CAUSE_LOST) end.set_cause(v1::CAUSE_STOPPED);
  context.core.agents().End(*job, 0, end);
}

void Cancel(Context& context, const Container& container, std::string_view why) {
  context.front_ends().Kill(container.job(), container.application->owner(),
                            Shorten(why, limits::kTextBytes), std::nullopt);
}

// Passes a container's completion on. The record is kept until the ApplicationMaster has
// acknowledged the completion, or deleted now if no AM will be told. The end of the current AM's
// own container fails the attempt.
void ReportCompletion(Context& context, Application& application,
                      const stored::YarnContainer& record) {
  const wire::ContainerId& id = record.container().id();
  const bool is_current = id.attempt().number() == application.record.attempts_size();
  if (record.is_master() || application.has_ended() ||
      (!is_current && !application.submission().keeps_containers())) {
    context.DeleteContainerRecord(id);
  } else {
    context.Save(record);
    application.completed.push_back(record.completion());
  }
  if (record.is_master() && is_current && !application.has_ended())
    OnMasterEnd(context, application, record.completion());
}

void OnRunEnded(Context& context, Container& container, const v1::RunEnd& end) {
  Application& application = *container.application;
  stored::YarnContainer record = std::move(container.record);
  const auto ask_to_restore = std::move(container.ask_to_restore);
  const wire::ContainerId id = record.container().id();
  *record.mutable_completion() =
      container.completion.value_or(CompletedStatus(id, kAborted, end.message()));
  const wire::Resource& size = record.container().size();
  const double seconds = static_cast<double>(context.now_ms() - record.creation_time()) / 1000;
  application.record.set_memory_seconds(application.record.memory_seconds() +
                                        seconds * size.memory());
  application.record.set_vcore_seconds(application.record.vcore_seconds() +
                                       seconds * size.vcores());
  application.used.Add(ToResources(size), -1);
  application.containers.erase({id.attempt().number(), id.number()});
  context.jobs_on[container.node].erase(record.job());
  if (context.jobs_on[container.node].empty()) context.jobs_on.erase(container.node);
  context.containers.erase(record.job());

  const bool had_ended = application.has_ended();
  if (!ask_to_restore) {
    ReportCompletion(context, application, record);
  } else {
    context.DeleteContainerRecord(id);
    if (!had_ended && id.attempt().number() == application.record.attempts_size())
      RestoreAsk(context, application, ask_to_restore->first, ask_to_restore->second);
  }
  if (had_ended) return CleanUpIfDone(context, application);
  if (context.now_ms() - application.usage_saved_ms < Millis(kUsageSaveInterval)) return;
  application.usage_saved_ms = context.now_ms();
  context.Save(application);
}

}  // namespace

Status MakeContainer(Context& context, Application& application, NodeManager& manager,
                     const Grant& grant, std::pair<Ask::Key, Ask> served) {
  stored::YarnContainer record;
  record.set_is_master(application.current().state() == wire::ATTEMPT_SCHEDULED);
  record.set_creation_time(context.now_ms());
  wire::Container& given = *record.mutable_container();
  *given.mutable_id()->mutable_attempt() = application.current_id();
  given.mutable_id()->set_number(context.cluster.epoch() << kEpochShift |
                                 ++application.attempt.last_container);
  *given.mutable_node() = manager.report.id();
  given.set_node_http_address(manager.report.http_address());
  *given.mutable_size() = ToSize(grant.resources);
  given.mutable_priority()->set_value(served.first.priority);
  given.set_execution_type(kGuaranteed);
  given.set_request_id(served.first.request_id);

  v1::SubmitRequest request;
  *request.add_jobs() = SpecOf(application, given.size(), record.is_master());
  request.mutable_jobs(0)->set_name(Format(given.id()));
  ASSIGN_OR_RETURN(SubmitCommand command,
                   PrepareSubmit(request, application.owner(), {.from_grant = true}));
  ASSIGN_OR_RETURN(const auto admitted,
                   context.front_ends().Accept({&grant.id, 1}, std::move(command)));
  record.set_job(admitted[0].first.number);
  context.Save(record);
  Container& container =
      AddContainer(context, application, std::move(record), *LiveJob(context, admitted[0].first));
  StopContainerAfter(context, container, kContainerExpiryInterval, "it was not started in time");
  manager.applications.insert(application.number());
  if (container.record.is_master()) {
    LaunchMaster(context, container);
  } else {
    container.ask_to_restore = std::move(served);
    application.attempt.newly_allocated.push_back(container.record.job());
  }
  return Ok();
}

void RecoverContainer(Context& context, stored::YarnContainer record) {
  Application& application = *context.Find(record.container().id().attempt().application());
  if (record.has_completion()) return application.completed.push_back(record.completion());
  const Job* job = LiveJob(context, {record.job(), 0});
  if (job == nullptr) {
    *record.mutable_completion() = CompletedStatus(record.container().id(), kAborted,
                                                   "it ended while the server ran without --yarn");
    return ReportCompletion(context, application, record);
  }
  Container& container = AddContainer(context, application, std::move(record), *job);
  container.is_acquired = true;
  if (job->IsTerminating()) {
    container.completion =
        CompletedStatus(container.id(), job->progress().preempted() ? kPreempted : kAborted,
                        job->progress().reason());
  } else if (application.has_ended()) {
    StopContainerAfter(context, container, kContainerExpiryInterval, "its application has ended");
  }
}

void StopContainer(Context& context, Container& container, int exit_status, std::string_view why) {
  if (!container.completion) {
    container.completion = CompletedStatus(container.id(), exit_status, why);
    Cancel(context, container, why);
  }
  if (!container.is_acquired) EndRun(context, container);
}

void EndContainer(Context& context, Container& container, int exit_status, std::string_view why) {
  if (!container.completion)
    container.completion = CompletedStatus(container.id(), exit_status, why);
  EndRun(context, container);
}

void OnAmLaunchFailed(Container& container, std::string_view why) {
  if (!container.completion)
    container.completion = CompletedStatus(container.id(), kInvalidExitStatus, why);
}

void OnNodeUnresponsive(Context& context, NodeId node) {
  const auto jobs = context.jobs_on.find(node);
  if (jobs == context.jobs_on.end()) return;
  for (const uint64_t job : jobs->second) {
    Container& container = context.containers.at(job);
    if (!container.completion || container.completion->exit_status() != kInvalidExitStatus)
      continue;
    container.completion->set_exit_status(kAborted);
    EndRun(context, container);
  }
}

void StopContainerAfter(Context& context, Container& container, Duration delay, std::string why) {
  container.expiry = context.After(delay, [&context, &container, why = std::move(why)] {
    StopContainer(context, container, kAborted, why);
  });
}

bool HasStarted(const Context& context, const Container& container) {
  const Job* job = LiveJob(context, container.job());
  return job == nullptr || job->LiveRun()->state() != v1::RUN_STATE_LEASED;
}

void OnContainerStarted(Context& context, Container& container) {
  if (HasStarted(context, container)) return;
  if (!container.application->has_ended()) container.expiry = {};
  context.core.agents().NoteStart(*LiveJob(context, container.job()));
  if (container.record.is_master()) OnMasterLaunched(context, container);
}

void OnContainerCompleted(Context& context, Container& container,
                          const wire::ContainerStatus& status) {
  OnContainerStarted(context, container);
  const int code = status.exit_status();
  if (code == kKilledByAppMaster && !container.completion)
    Cancel(context, container, "its master stopped it");
  // If the process exited by itself before the stop reached it, its real exit code is reported. A
  // preemption is reported as such in any case.
  if (!container.completion || (code >= 0 && container.completion->exit_status() != kPreempted))
    container.completion = CompletedStatus(container.id(), code, status.diagnostics());
  EndRun(context, container);
}

void OnJobEvent(Context& context, const stored::JobEvent& event) {
  const auto found = context.containers.find(event.subject().number());
  if (found == context.containers.end()) return;
  Container& container = found->second;
  if (event.has_run_ended()) return OnRunEnded(context, container, event.run_ended().end());
  if (container.completion || (!event.has_cancelled() && !event.has_preempted())) return;
  container.completion =
      CompletedStatus(container.id(), event.has_preempted() ? kPreempted : kKilledByResourceManager,
                      ReasonOf(event));
  if (!container.is_acquired) EndRun(context, container);
  // Someone who cancels an ApplicationMaster's job does not want another attempt.
  if (event.has_cancelled() && container.record.is_master())
    EndApplication(context, *container.application, wire::KILLED, ReasonOf(event));
}

}  // namespace berth::yarn
