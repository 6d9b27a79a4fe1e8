#include "api/mesos/master/master.h"

#include "api/mesos/master/launch.h"
#include "auth/permissions.h"
#include "auth/rights.h"
#include "base/limits.h"
#include "base/os/system.h"
#include "model/validation/queue_rules.h"

namespace berth::mesos {
namespace {

constexpr const char* kFrameworkRecords = "mesos/f";
constexpr Duration kHeartbeatInterval = std::chrono::seconds(15);
constexpr size_t kMaxFrameworks = 10'000;
constexpr size_t kMaxFrameworksPerUser = kMaxFrameworks / 4;
constexpr size_t kMaxRemovedFrameworks = 1000;

template <class Record>
Record Decode(const std::string& bytes) {
  Record record;
  BERTH_CHECK(record.ParseFromString(bytes));
  return record;
}

}  // namespace

Master::Master(Core& core, const Settings& settings) : context_{core, settings, RandomHex(8)} {
  core.state().ForEachRecord(kFrameworkRecords, [&](const std::string& bytes) {
    Recover(Decode<stored::MesosFramework>(bytes));
  });
  core.state().ForEachRecord(kTaskRecords, [&](const std::string& bytes) {
    auto record = Decode<stored::MesosTask>(bytes);
    const auto framework = frameworks_.find(record.framework_id());
    tasks_.Recover(framework != frameworks_.end() ? &framework->second : nullptr,
                   std::move(record));
  });
}

Master::~Master() {
  for (const auto& [stream, framework] : by_stream_) framework->stream->Abort();
}

void Master::Recover(stored::MesosFramework record) {
  auto info = Decode<wire::FrameworkInfo>(record.info());
  const std::string id = info.id().value();
  if (record.remove_time_us() != 0) {
    removed_[id] = std::move(record);
    return;
  }
  Framework& framework = frameworks_[id] = {std::move(record), std::move(info), ++last_serial_};
  // Without --mesos the framework has no way to subscribe again, so it is not timed out.
  if (context_.settings.listens) StartFailoverTimeout(framework, context_.settings.recovery_grace);
}

void Master::Subscribe(const Call::Subscribe& subscribe, const Caller& caller,
                       const std::shared_ptr<Stream>& stream, const Address& address) {
  const Result<Framework*> enrolled = FindOrAddFramework(subscribe, caller);
  if (!enrolled.ok()) return context_.outbox.End(stream, std::string(MessageOf(enrolled.status())));
  Framework& framework = **enrolled;
  if (framework.stream != nullptr) {
    context_.outbox.End(framework.stream, "Framework failed over");
    Disconnect(framework);
  }
  framework.stream = stream;
  by_stream_[stream.get()] = &framework;

  Event event = MakeEvent(Event::SUBSCRIBED);
  *event.mutable_subscribed()->mutable_framework_id() = framework.info.id();
  event.mutable_subscribed()->set_heartbeat_interval_seconds(Seconds(kHeartbeatInterval));
  *event.mutable_subscribed()->mutable_master_info() = DescribeMaster(address);
  context_.Send(framework, event);
  SendHeartbeat(framework);
  tasks_.OnSubscribed(framework);
  SetRoles(framework, subscribe);
  // The connection may have closed before the master knew of the stream.
  if (stream->is_closed()) OnStreamClosed(*stream);
}

// Finds or creates the framework of a SUBSCRIBE. An id that the master has never seen is accepted
// as that of a new framework.
Result<Framework*> Master::FindOrAddFramework(const Call::Subscribe& subscribe,
                                              const Caller& caller) {
  RETURN_IF_ERROR(ValidateFramework(subscribe));
  wire::FrameworkInfo info = subscribe.framework_info();
  if (removed_.contains(info.id().value())) return Invalid("Framework has been removed");
  if (const auto known = frameworks_.find(info.id().value()); known != frameworks_.end()) {
    const Framework& old = known->second;
    if (old.record.owner() != caller.user)
      return Invalid("the framework is {}'s", old.record.owner());
    if (old.info.principal() != info.principal()) return Invalid("principal: it cannot change");
    info.set_user(old.info.user());
    info.set_checkpoint(old.info.checkpoint());
  } else if (frameworks_.size() >= kMaxFrameworks) {
    return Invalid("there are {} frameworks, which is the limit", kMaxFrameworks);
  } else if (frameworks_.size() >= kMaxFrameworksPerUser && !caller.Has(Right::kAdminister) &&
             std::cmp_greater_equal(std::ranges::count(frameworks_, caller.user,
                                                       [](const auto& one) -> const std::string& {
                                                         return one.second.record.owner();
                                                       }),
                                    kMaxFrameworksPerUser)) {
    return Invalid("{} has {} frameworks, which is berth's limit for one user; tear some down",
                   caller.user, kMaxFrameworksPerUser);
  }
  RETURN_IF_ERROR(EnsureQueues(info, caller));
  if (info.id().value().empty())
    info.mutable_id()->set_value(fmt::format("{}-{:04}", context_.id_prefix, last_serial_));
  Framework& framework = frameworks_[info.id().value()];
  if (framework.serial == 0) {
    framework.serial = ++last_serial_;
    framework.record.set_owner(caller.user);
    framework.record.set_subscribe_time_us(Micros(context_.now()));
  }
  SetInfo(framework, std::move(info));
  return &framework;
}

Status Master::EnsureQueues(const wire::FrameworkInfo& info, const Caller& caller) {
  for (const std::string& role : RolesOf(info)) {
    if (FindOpenQueue(context_.core.state(), QueueOf(role)) != nullptr) {
      RETURN_IF_ERROR(CheckVerb(context_.core.state(), caller, Verb::kSubmit, QueueOf(role)));
      continue;
    }
    RETURN_IF_ERROR(
        Within("role " + Quoted(role) + " has no queue", CheckRight(caller, Right::kCreateQueue)));
    v1::Queue queue;
    queue.set_name(QueueOf(role));
    queue.set_fair_users(true);
    MakeOwner(caller, queue);
    RETURN_IF_ERROR(Within("role", context_.core.CreateQueue(queue, caller.user).status()));
  }
  return Ok();
}

void Master::SetInfo(Framework& framework, wire::FrameworkInfo info) {
  framework.info = std::move(info);
  framework.record.set_info(framework.info.SerializeAsString());
  context_.front_ends().PutRecord(kFrameworkRecords + framework.id(),
                                  framework.record.SerializeAsString());
}

void Master::SetRoles(Framework& framework, const Call::Subscribe& subscribe) {
  const std::vector<std::string> roles = RolesOf(framework.info);
  std::vector<std::string> queues;
  queues.reserve(roles.size());
  for (const std::string& role : roles) queues.emplace_back(QueueOf(role));
  framework.stream->SetQueues(std::move(queues));
  offers_.SetRoles(framework, roles,
                   {subscribe.suppressed_roles().begin(), subscribe.suppressed_roles().end()});
}

Status Master::Update(Framework& framework, const Call::Subscribe& update, const Caller& caller) {
  RETURN_IF_ERROR(ValidateFramework(update));
  const wire::FrameworkInfo& info = update.framework_info();
  const wire::FrameworkInfo& old = framework.info;
  if (info.principal() != old.principal() || info.user() != old.user() ||
      info.checkpoint() != old.checkpoint())
    return Invalid("principal, user and checkpoint cannot change");
  RETURN_IF_ERROR(EnsureQueues(info, caller));
  SetInfo(framework, info);
  SetRoles(framework, update);
  return Ok();
}

void Master::SendHeartbeat(Framework& framework) {
  context_.Send(framework, MakeEvent(Event::HEARTBEAT));
  framework.timer =
      context_.After(kHeartbeatInterval, [this, &framework] { SendHeartbeat(framework); });
}

void Master::OnStreamClosed(const Stream& stream) {
  const auto found = by_stream_.find(&stream);
  if (found == by_stream_.end()) return;
  Framework& framework = *found->second;
  Disconnect(framework);
  // A framework that lost its authorization did not choose to leave. It gets time to obtain a new
  // token before its tasks are killed.
  StartFailoverTimeout(framework,
                       stream.lost_authorization() ? context_.settings.recovery_grace : Duration());
}

void Master::Disconnect(Framework& framework) {
  by_stream_.erase(std::exchange(framework.stream, nullptr).get());
  offers_.SetRoles(framework, {}, {});
}

void Master::StartFailoverTimeout(Framework& framework, Duration at_least) {
  const double millis =
      std::min(1000 * framework.info.failover_timeout(), static_cast<double>(limits::kDurationMs));
  framework.timer =
      context_.After(std::max(at_least, Duration(static_cast<int64_t>(1000 * millis))),
                     [this, &framework] { Remove(framework, "its framework has gone"); });
}

void Master::Remove(Framework& framework, const std::string& reason) {
  if (framework.stream != nullptr) context_.outbox.End(framework.stream, std::nullopt);
  Disconnect(framework);
  tasks_.OnRemoved(framework, reason);
  const std::string id = framework.id();
  framework.record.set_remove_time_us(Micros(context_.now()));
  context_.front_ends().PutRecord(kFrameworkRecords + id, framework.record.SerializeAsString());
  removed_[id] = std::move(framework.record);
  frameworks_.erase(id);
  if (removed_.size() <= kMaxRemovedFrameworks) return;
  const auto oldest = std::ranges::min_element(
      removed_, {}, [](const auto& one) { return one.second.remove_time_us(); });
  context_.front_ends().DeleteRecord(kFrameworkRecords + oldest->first);
  removed_.erase(oldest);
}

Status Master::Handle(const Call& call, const Caller& caller, const std::string& stream_id) {
  const auto found = frameworks_.find(call.framework_id().value());
  if (found == frameworks_.end())
    return Invalid("framework_id: there is no framework {}", Quoted(call.framework_id().value()));
  Framework& framework = found->second;
  if (framework.record.owner() != caller.user)
    return Error(Code::kPermissionDenied, "the framework is {}'s", framework.record.owner());
  if (framework.stream == nullptr)
    return Error(Code::kPermissionDenied, "the framework is not subscribed");
  if (stream_id != framework.stream->id())
    return Invalid("Mesos-Stream-Id: {}", stream_id.empty()
                                              ? "the header is missing"
                                              : "it is not that of the current subscription");

  switch (call.type()) {
    case Call::TEARDOWN: Remove(framework, "its framework was torn down"); break;
    case Call::ACCEPT:
      // A permission may have been withdrawn since the framework subscribed.
      for (const auto& [name, role] : framework.roles) {
        RETURN_IF_ERROR(CheckVerb(context_.core.state(), caller, Verb::kSubmit, QueueOf(name)));
      }
      Accept(context_, offers_, tasks_, framework, call.accept());
      break;
    case Call::DECLINE: offers_.Decline(framework, call.decline()); break;
    case Call::REVIVE:
      RETURN_IF_ERROR(EnsureQueues(framework.info, caller));
      offers_.Revive(framework, call.revive());
      break;
    case Call::SUPPRESS: offers_.Suppress(framework, call.suppress()); break;
    case Call::KILL: tasks_.Kill(framework, call.kill()); break;
    case Call::ACKNOWLEDGE: tasks_.Acknowledge(framework, call.acknowledge()); break;
    case Call::RECONCILE: tasks_.Reconcile(framework, call.reconcile()); break;
    case Call::RECONCILE_OPERATIONS:
      ReconcileOperations(framework, call.reconcile_operations());
      break;
    case Call::UPDATE_FRAMEWORK: return Update(framework, call.update_framework(), caller);
    case Call::SHUTDOWN: {
      // The executor of a command task has the task's id, so shutting it down kills that task.
      Call::Kill kill;
      kill.mutable_task_id()->set_value(call.shutdown().executor_id().value());
      *kill.mutable_agent_id() = call.shutdown().agent_id();
      if (framework.tasks.contains(kill.task_id().value())) tasks_.Kill(framework, kill);
      break;
    }
    // These have no effect in Mesos, or are about things that berth never makes.
    case Call::MESSAGE:
    case Call::REQUEST:
    case Call::ACCEPT_INVERSE_OFFERS:
    case Call::DECLINE_INVERSE_OFFERS:
    case Call::ACKNOWLEDGE_OPERATION_STATUS: break;
    case Call::UNKNOWN:
    case Call::SUBSCRIBE: return Error(Code::kUnimplemented, "type: the call is unknown");
  }
  return Ok();
}

// berth keeps no operations, so each one is reported as OPERATION_UNKNOWN.
void Master::ReconcileOperations(const Framework& framework,
                                 const Call::ReconcileOperations& reconcile) {
  for (const Call::ReconcileOperations::Operation& operation : reconcile.operations()) {
    Event event = MakeEvent(Event::UPDATE_OPERATION_STATUS);
    wire::OperationStatus& status = *event.mutable_update_operation_status()->mutable_status();
    *status.mutable_operation_id() = operation.operation_id();
    if (operation.has_agent_id()) *status.mutable_agent_id() = operation.agent_id();
    status.set_state(wire::OPERATION_UNKNOWN);
    context_.Send(framework, event);
  }
}

void Master::OnEvent(const stored::Event& event) {
  if (event.has_job()) return tasks_.OnEvent(event.job());
  const stored::ControlEvent& control = event.control();
  if (!control.has_queue_set() && !control.has_queue_deleted()) return;
  for (auto& [id, framework] : frameworks_)
    offers_.OnQueue(framework,
                    control.has_queue_set() ? control.queue_set().name() : control.queue_deleted());
}

void Master::OnNodeLost(NodeId node) {
  Event event = MakeEvent(Event::FAILURE);
  event.mutable_failure()->mutable_agent_id()->set_value(AgentIdOf(node));
  for (const auto& [id, framework] : frameworks_) context_.Send(framework, event);
}

Summary Master::Summarize() const {
  Summary summary{.ended = tasks_.ended()};
  for (const auto& [id, framework] : frameworks_) {
    summary.frameworks.push_back({framework.record,
                                  framework.stream != nullptr,
                                  {framework.completed.begin(), framework.completed.end()}});
    for (const GrantId grant : framework.offers) {
      const Offers::Offer& offer = offers_.at(grant);
      summary.offers.push_back({offers_.IdOf(grant), id, offer.node, offer.resources});
    }
  }
  for (const auto& [id, record] : removed_) summary.frameworks.push_back({record});
  return summary;
}

}  // namespace berth::mesos
