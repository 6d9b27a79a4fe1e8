#include "api/yarn/resource_manager/applications.h"

#include "api/yarn/resource_manager/am_limit.h"
#include "api/yarn/resource_manager/asks.h"
#include "api/yarn/resource_manager/containers.h"
#include "api/yarn/resource_manager/queues.h"
#include "api/yarn/resource_manager/tokens.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "hadoop/credentials.h"
#include "model/validation/names.h"

namespace berth::yarn {
namespace {

constexpr size_t kMaxApplications = 10'000;
constexpr int64_t kMaxApplicationsPerUser = kMaxApplications / 4;
constexpr size_t kMaxCompletedApplications = 1000;
constexpr int kDefaultMaxAttempts = 2;
// The limit on all attempts of an application, including those whose failure does not count.
constexpr int kMaxAttempts = 100;
constexpr int kMaxTags = 100;
constexpr Duration kAmExpiryInterval = std::chrono::minutes(15);

Status CheckTexts(const wire::Submission& submission) {
  RETURN_IF_ERROR(Within("type", ValidateText(submission.type())));
  if (submission.tags_size() > kMaxTags) return Invalid("there are more than {} tags", kMaxTags);
  for (const std::string& tag : submission.tags())
    RETURN_IF_ERROR(Within("tags", ValidateText(tag)));
  return Ok();
}

// Validates the request for the ApplicationMaster's container, which a client may give as a size or
// as resource requests. Afterwards the submission has both: the normalized size in `size`, and
// requests for one container of that size in `master_rows`. An unmanaged AM needs neither.
Status PrepareMaster(Context& context, const std::string& queue, wire::Submission& submission) {
  if (submission.unmanaged()) {
    submission.clear_size();
    return Ok();
  }
  if (submission.master().commands().empty())
    return Invalid("the application master has no command");
  // LaunchMaster adds the AMRMToken to these credentials, and relies on that succeeding.
  RETURN_IF_ERROR(
      Within("the master's credentials",
             hadoop::AddToken(submission.master().credentials(), AmRmToken(context.cluster, {}))
                 .status()));
  ResourceRequests& requests = *submission.mutable_master_rows();
  if (requests.empty()) {
    if (!submission.has_size())
      return ThrownAs(kInvalidResourceRequest, Invalid("the application master has no size"));
    requests.Add()->set_place("*");
    *requests[0].mutable_size() = submission.size();
  }
  const auto any = std::ranges::find(requests, "*", &wire::ResourceRequest::place);
  if (any == requests.end())
    return ThrownAs(kInvalidResourceRequest, Invalid("the master's request has no row for *"));
  ASSIGN_OR_RETURN(*submission.mutable_size(), NormalizeSize(context, queue, any->size()));
  for (wire::ResourceRequest& request : requests) {
    request.clear_priority();
    request.clear_request_id();
    request.set_count(1);
    *request.mutable_size() = submission.size();
    if (request.node_labels().empty()) request.set_node_labels(submission.node_labels());
  }
  return ValidateRequests(context, queue, requests);
}

// Starts the timer that kills the application at its expiry time, if it has one.
void WatchLifetime(Context& context, Application& application) {
  if (application.record.expiry_time() == 0) return;
  const int64_t left =
      std::min(application.record.expiry_time() - context.now_ms(), limits::kDurationMs);
  application.lifetime = context.After(std::chrono::milliseconds(left), [&context, &application] {
    EndApplication(context, application, wire::KILLED, "it has reached the end of its lifetime");
  });
}

void StartAttempt(Context& context, Application& application) {
  auto& attempt = *application.record.add_attempts();
  attempt.set_start_time(context.now_ms());
  attempt.set_state(application.submission().unmanaged() ? wire::ATTEMPT_LAUNCHED
                                                         : wire::ATTEMPT_SCHEDULED);
  application.record.set_state(wire::ACCEPTED);
  context.Save(application);
  if (application.submission().unmanaged()) ResetAmLiveness(context, application);
  AddToAmLimit(context, application);
}

// Ends the current attempt and stops its containers. With `keeps_containers`, those that the
// ApplicationMaster has acquired run on for the next attempt, which also gets the unreported
// completions.
void EndAttempt(Context& context, Application& application, wire::AttemptState state,
                std::string_view why, bool keeps_containers) {
  RemoveDemands(context, application);
  RemoveFromAmLimit(context, application);
  application.attempt = {};
  auto& attempt = application.current();
  attempt.set_state(state);
  attempt.set_finish_time(context.now_ms());
  attempt.set_diagnostics(Shorten(why, kDiagnosticsBytes));
  for (const auto& [key, container] : application.containers) {
    if (container->record.is_master() && state == wire::ATTEMPT_FINISHED) {
      StopContainerAfter(context, *container, kContainerExpiryInterval,
                         "its application has ended");
    } else if (container->record.is_master() || !keeps_containers || !container->is_acquired) {
      StopContainer(context, *container, kKilledAfterAppCompletion, "its attempt has ended");
    }
  }
  for (const wire::ContainerId& id : std::exchange(application.unacknowledged, {}))
    context.DeleteContainerRecord(id);
  if (keeps_containers) return;
  for (const wire::ContainerStatus& status : std::exchange(application.completed, {}))
    context.DeleteContainerRecord(status.id());
}

bool HasAttemptsLeft(const Context& context, const Application& application, bool this_one_counts) {
  const wire::Submission& submission = application.submission();
  const int64_t window = submission.failures_count_for_ms();
  const auto failures =
      std::ranges::count_if(application.record.attempts(), [&](const auto& attempt) {
        return attempt.counts() &&
               (window <= 0 || context.now_ms() - attempt.finish_time() < window);
      });
  return !submission.unmanaged() && application.record.attempts_size() < kMaxAttempts &&
         failures + (this_one_counts ? 1 : 0) <
             (submission.most_attempts() > 0 ? submission.most_attempts() : kDefaultMaxAttempts);
}

Status CheckActive(const Application& application) {
  if (!application.has_ended()) return Ok();
  return Error(Code::kFailedPrecondition, "{} has ended", Format(application.id()));
}

// Applies a `change` to the application's queue or priority. Both determine its demands and its
// position under the AM limit, so it is taken out of those first and put back afterwards.
void Requeue(Context& context, Application& application, const std::function<void()>& change) {
  RemoveDemands(context, application);
  RemoveFromAmLimit(context, application);
  change();
  context.Save(application);
  AddToAmLimit(context, application);
  if (context.activated.contains(application.number())) UpdateDemands(context, application);
  ActivateApplications(context);
}

}  // namespace

Result<wire::NewApplication> NewApplication(Context& context) {
  if (context.cluster.last_application() == INT32_MAX)
    return Error(Code::kOutOfRange, "the ids of applications are used up");
  context.cluster.set_last_application(context.cluster.last_application() + 1);
  context.SaveCluster();
  wire::NewApplication made;
  made.mutable_id()->set_cluster_timestamp(context.cluster.timestamp());
  made.mutable_id()->set_id(context.cluster.last_application());
  *made.mutable_largest() = ToSize(context.totals().largest);
  return made;
}

Status SubmitApplication(Context& context, wire::Submission submission, const std::string& user) {
  const wire::ApplicationId& id = submission.id();
  if (const Application* known = context.Find(id)) {
    if (known->record.user() == user) return Ok();
    return Error(Code::kAlreadyExists, "{} is {}'s", Format(id), known->record.user());
  }
  if (id.cluster_timestamp() != context.cluster.timestamp() || id.id() < 1 ||
      id.id() > context.cluster.last_application())
    return Invalid("this server has not given out the id {}", Format(id));
  if (context.applications.size() - context.completed_applications.size() >= kMaxApplications)
    return Error(Code::kFailedPrecondition, "{} applications are active, which is the limit",
                 kMaxApplications);
  const auto is_users = [&](const auto& one) {
    return !one.second.has_ended() && one.second.record.user() == user;
  };
  if (std::ssize(context.applications) >= kMaxApplicationsPerUser &&
      std::ranges::count_if(context.applications, is_users) >= kMaxApplicationsPerUser) {
    return Error(Code::kFailedPrecondition,
                 "{} has {} active applications, which is berth's limit for one user; try again "
                 "when some have ended",
                 user, kMaxApplicationsPerUser);
  }
  if (submission.has_reservation()) return Invalid("berth has no reservations of YARN's kind");
  RETURN_IF_ERROR(CheckTexts(submission));
  ASSIGN_OR_RETURN(std::string queue, ResolveQueue(context, submission.queue()));
  RETURN_IF_ERROR(PrepareMaster(context, queue, submission));
  submission.mutable_id()->DiscardUnknownFields();
  submission.set_name(Shorten(submission.name(), limits::kTextBytes));
  for (std::string& tag : *submission.mutable_tags()) tag = Lower(tag);

  Application& application = context.applications[id.id()];
  stored::YarnApplication& record = application.record;
  record.set_user(user);
  record.set_queue(std::move(queue));
  record.set_rank(context.state().next_number - 1);
  record.set_submit_time(context.now_ms());
  for (const wire::Submission::Timeout& timeout : submission.timeouts()) {
    if (timeout.type() == kLifetime && timeout.seconds() > 0)
      record.set_expiry_time(context.now_ms() +
                             1000 * std::min(timeout.seconds(), limits::kDurationMs / 1000));
  }
  *record.mutable_submission() = std::move(submission);
  WatchLifetime(context, application);
  StartAttempt(context, application);
  ActivateApplications(context);
  return Ok();
}

void RecoverApplication(Context& context, stored::YarnApplication record) {
  Application& application = context.applications[record.submission().id().id()];
  application.record = std::move(record);
  if (application.has_ended()) return;
  WatchLifetime(context, application);
  if (application.current().state() != wire::ATTEMPT_SCHEDULED)
    ResetAmLiveness(context, application);
  AddToAmLimit(context, application);
}

void ResumeApplications(Context& context) {
  context.completed_applications.clear();
  for (const auto& [number, application] : context.applications) {
    if (application.has_ended() && application.containers.empty())
      context.completed_applications.push_back(number);
  }
  std::ranges::sort(context.completed_applications, {}, [&](int32_t number) {
    return context.applications.at(number).record.finish_time();
  });
  ActivateApplications(context);
}

void EndApplication(Context& context, Application& application, wire::ApplicationState state,
                    std::string_view diagnostics) {
  if (application.has_ended()) return;
  stored::YarnApplication& record = application.record;
  EndAttempt(context, application,
             state == wire::FINISHED ? wire::ATTEMPT_FINISHED
             : state == wire::KILLED ? wire::ATTEMPT_KILLED
                                     : wire::ATTEMPT_FAILED,
             diagnostics, /*keeps_containers=*/false);
  if (state != wire::FINISHED)
    record.set_final_status(state == wire::KILLED ? wire::FINAL_KILLED : wire::FINAL_FAILED);
  record.set_state(state);
  record.set_diagnostics(application.current().diagnostics());
  record.set_finish_time(context.now_ms());
  record.mutable_submission()->clear_master();
  application.lifetime = {};
  if (!application.containers.empty()) context.Save(application);
  CleanUpIfDone(context, application);
  context.needs_activation = true;
}

void KillApplication(Context& context, Application& application, const std::string& user,
                     std::string_view remark) {
  EndApplication(context, application, wire::KILLED,
                 fmt::format("killed by {}{}{}", user, remark.empty() ? "" : ": ", remark));
}

void FailAttempt(Context& context, Application& application, std::string_view why, bool counts) {
  if (application.has_ended()) return;
  if (!HasAttemptsLeft(context, application, counts)) {
    return EndApplication(
        context, application, wire::FAILED,
        fmt::format("attempt {}, its last, failed: {}", application.record.attempts_size(), why));
  }
  EndAttempt(context, application, wire::ATTEMPT_FAILED, why,
             application.submission().keeps_containers());
  application.current().set_counts(counts);
  StartAttempt(context, application);
  context.needs_activation = true;
}

Status MoveApplication(Context& context, Application& application, const std::string& queue) {
  RETURN_IF_ERROR(CheckActive(application));
  ASSIGN_OR_RETURN(const std::string target, ResolveQueue(context, queue));
  for (const auto& [key, ask] : application.attempt.asks) {
    RETURN_IF_ERROR(
        NormalizeSize(context, target, ToSize({int64_t{1000} * key.vcores, key.memory * kMiB}))
            .status());
  }
  Requeue(context, application, [&] { application.record.set_queue(target); });
  return Ok();
}

Status SetPriority(Context& context, Application& application, int32_t priority) {
  RETURN_IF_ERROR(CheckActive(application));
  Requeue(context, application, [&] {
    application.record.mutable_submission()->mutable_priority()->set_value(priority);
  });
  return Ok();
}

Status SetExpiry(Context& context, Application& application, int64_t time_ms) {
  RETURN_IF_ERROR(CheckActive(application));
  if (time_ms <= context.now_ms()) return Invalid("that time has passed");
  application.record.set_expiry_time(time_ms);
  context.Save(application);
  WatchLifetime(context, application);
  return Ok();
}

Status SetExpiry(Context& context, Application& application, const std::string& time) {
  ASSIGN_OR_RETURN(const Time expiry, ParseRfc3339(time));
  return SetExpiry(context, application, EpochMillis(expiry));
}

void LaunchMaster(Context& context, Container& container) {
  Application& application = *container.application;
  container.is_acquired = true;
  application.current().set_state(wire::ATTEMPT_ALLOCATED);
  *application.current().mutable_master() = container.record.container();
  context.Save(application);
  ResetAmLiveness(context, application);

  const wire::NodeId& node = container.record.container().node();
  AmLaunch& launch = context.launches.emplace_back(
      AmLaunch{container.record.job(), node, NmToken(context.cluster, application, node)});
  wire::StartRequest::Start& start = *launch.request.add_starts();
  *start.mutable_token() = ContainerToken(context, container);
  wire::LaunchContext& master = *start.mutable_context() = application.submission().master();
  master.set_credentials(*hadoop::AddToken(master.credentials(),
                                           AmRmToken(context.cluster, application.current_id())));
  const auto set = [&](const char* name, std::string value) {
    wire::Entry& entry = *master.add_environment();
    entry.set_key(name);
    entry.set_value(std::move(value));
  };
  set("APPLICATION_WEB_PROXY_BASE", "/proxy/" + Format(application.id()));
  set("APP_SUBMIT_TIME_ENV", std::to_string(application.record.submit_time()));
}

void OnMasterLaunched(Context& context, const Container& container) {
  Application& application = *container.application;
  auto& attempt = application.current();
  if (container.id().attempt().number() != application.record.attempts_size() ||
      application.has_ended() || attempt.has_launch_time())
    return;
  attempt.set_launch_time(context.now_ms());
  if (attempt.state() == wire::ATTEMPT_ALLOCATED) attempt.set_state(wire::ATTEMPT_LAUNCHED);
  context.Save(application);
}

void OnMasterEnd(Context& context, Application& application, const wire::ContainerStatus& status) {
  const int code = status.exit_status();
  FailAttempt(context, application,
              fmt::format("its master, {}, ended with status {} and had not finished. {}",
                          Format(status.id()), code, status.diagnostics()),
              /*counts=*/code != kAborted && code != kDisksFailed && code != kPreempted);
}

void ResetAmLiveness(Context& context, Application& application) {
  application.attempt.liveness = context.After(kAmExpiryInterval, [&context, &application] {
    FailAttempt(context, application,
                "its master was silent for " + FormatDuration(kAmExpiryInterval),
                /*counts=*/true);
  });
}

void CleanUpIfDone(Context& context, Application& application) {
  if (!application.containers.empty()) return;
  context.Save(application);
  for (const auto& [node, manager] : context.by_node) {
    if (manager->applications.erase(application.number()) > 0)
      *manager->next_response.add_applications_to_clean() = application.id();
  }
  context.completed_applications.push_back(application.number());
  for (; context.completed_applications.size() > kMaxCompletedApplications;
       context.completed_applications.pop_front()) {
    const auto oldest = context.applications.extract(context.completed_applications.front());
    context.front_ends().DeleteRecord(kApplicationRecords + Format(oldest.mapped().id()));
  }
}

}  // namespace berth::yarn
