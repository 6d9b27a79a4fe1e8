#include "core/agents.h"

#include <map>

#include "base/limits.h"
#include "core/gangs.h"
#include "core/jobs.h"
#include "core/retries.h"
#include "core/runs.h"
#include "model/agent_protocol.h"
#include "model/spec.h"

namespace berth {
namespace {

// Keeps the sums over all nodes within 64 bits.
constexpr double kGreatestTotal = 4e18;

// `names` are those of the hello's nodes.
Status CheckMachines(const State& state, const agent::Hello& hello,
                     const absl::btree_set<std::string>& names) {
  std::map<std::string, size_t> sizes;
  for (const v1::NodeSpec& spec : hello.nodes()) {
    if (!spec.machine().empty()) ++sizes[spec.machine()];
  }
  if (sizes.empty()) return Ok();
  state.nodes.ForEach([&](const Node& node) {
    const auto size = sizes.find(node.spec().machine());
    if (size != sizes.end() && !names.contains(node.name())) ++size->second;
  });
  for (const auto& [machine, nodes] : sizes) {
    if (nodes > limits::kNodesPerMachine)
      return Invalid("the machine {} would have more than the limit of {} nodes", machine,
                     limits::kNodesPerMachine);
  }
  return Ok();
}

// Stands for a front end. Nothing is sent there.
constexpr ConnectionId kFrontEnd = UINT64_MAX;

// Whether only rows that have been lost can have started it.
bool IsUnknown(const State& state, RunId id) {
  if (state.skipped.empty()) return false;
  if (const Job* job = state.FindJob(id.job))
    return std::cmp_greater(id.run, job->progress().runs_size());
  return id.job.number >= state.next_number || std::ranges::any_of(state.skipped, [&](auto gap) {
           return gap.first <= id.job.number && id.job.number < gap.second;
         });
}

RunId LiveRunId(const Job& job) { return {job.id(), job.LiveRun()->number()}; }

}  // namespace

Agents::Agents(Recorder& recorder, Scheduler& scheduler, const Policy& policy, Presence presence,
               SteadyTime now)
    : recorder_(recorder),
      scheduler_(scheduler),
      policy_(policy),
      presence_(std::move(presence)),
      now_(now) {
  recorder_.state().nodes.ForEach([&](const Node& node) {
    SetPresence(node.id(), presence_.Of(node.id()));
    if (!node.spec().host().empty()) by_host_[node.spec().host()].insert(node.id());
  });
}

Status Agents::Check(const agent::Hello& hello) const {
  RETURN_IF_ERROR(Within("agent_id", ValidateIdentifier(hello.agent_id())));
  RETURN_IF_ERROR(Within("journal_id", ValidateIdentifier(hello.journal_id())));
  const std::string& executor = hello.whole_executor();
  if (!executor.empty()) RETURN_IF_ERROR(Within("whole_executor", ValidateIdentifier(executor)));
  RETURN_IF_ERROR(Within("unreachable", ValidateText(hello.unreachable())));
  if (!hello.unreachable().empty() && hello.nodes_size() + hello.runs_size() > 0)
    return Invalid("an agent that stands by has neither nodes nor runs");
  if ((hello.nodes().empty() && executor.empty()) ||
      static_cast<size_t>(hello.nodes_size()) > limits::kNodesPerAgent) {
    return Invalid("an agent must offer from 1 to {} nodes", limits::kNodesPerAgent);
  }
  if (const auto* other = presence_.AgentOf(executor);
      other != nullptr && other->hello->agent_id() != hello.agent_id()) {
    return Error(Code::kAlreadyExists,
                 "another agent is connected as {}; stop it, or choose another --executor",
                 executor);
  }
  absl::btree_set<std::string> names;
  std::map<std::string, double, std::less<>> added;
  for (const v1::NodeSpec& spec : hello.nodes()) {
    RETURN_IF_ERROR(ValidateNode(spec));
    const std::string name = FullName(spec);
    if (!names.insert(name).second) return Invalid("node {} is listed twice", name);
    if (!executor.empty() && spec.executor() != executor)
      return Invalid("node {} is not of the executor {}", name, executor);
    const Node* known = recorder_.model().FindNode(name);
    if (known != nullptr && presence_.IsConnected(known->id()) &&
        known->described->record.agent_id() != hello.agent_id()) {
      return Error(Code::kAlreadyExists,
                   "another agent is connected as {}; stop it, or choose another --name", name);
    }
    Resources growth = Resources::From(spec.capacity());
    if (known != nullptr) growth.Add(known->capacity(), -1);
    growth.ForEach([&](std::string_view resource, int64_t amount) {
      added[std::string(resource)] += static_cast<double>(std::max<int64_t>(amount, 0));
    });
  }
  for (const auto& [resource, amount] : added) {
    if (amount + static_cast<double>(recorder_.state().known_capacity.Amount(resource)) >
        kGreatestTotal) {
      return Invalid("the cluster's total of {} would be above the limit", resource);
    }
  }
  return CheckMachines(recorder_.state(), hello, names);
}

void Agents::Connect(ConnectionId connection, const agent::Hello& hello) {
  if (Status refusal = Check(hello); !refusal.ok()) {
    recorder_.To(connection).close = std::move(refusal);
    return;
  }
  recorder_.To(connection).welcome = true;
  if (const auto* old = presence_.AgentOf(hello.whole_executor())) Replace(old->id);

  absl::btree_set<RunId> held;
  for (const agent::RunId& id : hello.runs()) held.insert(FromMessage(id));
  std::vector<NodeId> nodes;
  for (const v1::NodeSpec& spec : hello.nodes()) {
    const Node* known = recorder_.model().FindNode(FullName(spec));
    const bool same_journal =
        known != nullptr && known->described->record.journal_id() == hello.journal_id();
    if (known != nullptr && presence_.IsConnected(known->id()))
      Replace(presence_.Of(known->id()).connection);
    nodes.push_back(Register(hello, spec));
    SetPresence(nodes.back(), {.connection = connection});
    Reconcile(nodes.back(), same_journal, held);
  }
  Presence::OfConnection link{
      .id = connection, .nodes = std::make_shared<const std::vector<NodeId>>(std::move(nodes))};
  for (const RunId id : held) {
    const bool unknown = IsUnknown(recorder_.state(), id);
    if (!unknown) StopStale(connection, id);
    (unknown ? link.unknown_runs : link.stale_runs).Set(id, id);
  }
  const bool clearing = !link.stale_runs.empty();
  if (!hello.whole_executor().empty()) {
    agent::Hello brief;
    brief.set_agent_id(hello.agent_id());
    brief.set_journal_id(hello.journal_id());
    brief.set_whole_executor(hello.whole_executor());
    brief.set_unreachable(hello.unreachable());
    link.hello = std::make_shared<const agent::Hello>(std::move(brief));
    if (hello.unreachable().empty()) RemoveUnlisted(hello.whole_executor());
  }
  presence_.connections.Set(connection, std::move(link));
  if (clearing) SetClearing(connection, true);
}

// The same agent has come again, before the end of its old connection was noticed.
void Agents::Replace(ConnectionId old) {
  recorder_.To(old).close = Error(Code::kAlreadyExists, "this agent has connected again");
  Disconnect(old);
}

// Only nodes of a cluster: a host that was put in the same executor keeps its grace period.
void Agents::RemoveUnlisted(const std::string& executor) {
  const auto nodes = recorder_.state().nodes;  // Changes below.
  nodes.ForEach([&](const Node& node) {
    if (node.spec().executor() == executor && node.spec().has_kubernetes() &&
        !presence_.IsConnected(node.id()))
      Remove(node.id(), "");
  });
}

void Agents::ChangeNodes(ConnectionId connection,
                         const google::protobuf::RepeatedPtrField<agent::NodeChange>& changes) {
  const auto* link = presence_.connections.Find(connection);
  if (link == nullptr || link->hello == nullptr) return;
  agent::Hello hello = *link->hello;
  std::map<std::string, const agent::NodeChange*> latest;
  for (const agent::NodeChange& change : changes)
    latest[hello.whole_executor() + "/" + change.name()] = &change;
  for (const auto& [name, change] : latest) {
    if (change->has_spec()) *hello.add_nodes() = change->spec();
  }
  Status refusal = Check(hello);
  for (const v1::NodeSpec& spec : hello.nodes()) {
    const Node* known = recorder_.model().FindNode(FullName(spec));
    if (known != nullptr && presence_.IsConnected(known->id()) &&
        presence_.Of(known->id()).connection != connection)
      refusal.Update(
          Error(Code::kAlreadyExists, "another agent is connected as {}", known->name()));
  }
  if (!refusal.ok()) {
    recorder_.To(connection).close = std::move(refusal);
    return;
  }

  absl::btree_set<NodeId> nodes(link->nodes->begin(), link->nodes->end());
  const bool clearing = !link->stale_runs.empty();
  for (const v1::NodeSpec& spec : hello.nodes()) {
    const NodeId node = Register(hello, spec);
    if (nodes.insert(node).second)
      SetPresence(node, {.connection = connection, .clearing = clearing});
  }
  for (const auto& [name, change] : latest) {
    const Node* gone = change->has_spec() ? nullptr : recorder_.model().FindNode(name);
    if (gone == nullptr || nodes.erase(gone->id()) == 0) continue;
    for (const JobId id : recorder_.model().JobsOn(gone->id()))
      StopStale(connection, LiveRunId(*recorder_.state().jobs.Find(id)));
    Remove(gone->id(), "");
  }
  presence_.connections.Mutable(connection).nodes =
      std::make_shared<const std::vector<NodeId>>(nodes.begin(), nodes.end());
}

void Agents::Remove(NodeId id, std::string_view author) {
  const std::shared_ptr<const Node::Description> node = recorder_.state().nodes.Find(id)->described;
  SetPresence(id, {.lost = true});
  LoseRuns(id, node->name + " was lost: it has left its cluster",
           /*node_fault=*/node->record.spec().launched_by().empty());
  if (const v1::Cordon* cordon = recorder_.state().FindCordon(v1::CORDON_KIND_NODE, node->name)) {
    recorder_.Control(
        author, [&](stored::ControlEvent& event) { *event.mutable_cordon_lifted() = *cordon; });
  }
  recorder_.Control(author, [&](stored::ControlEvent& event) {
    stored::NodeSet& record = *event.mutable_node_set() = node->record;
    record.set_removed(true);
    record.mutable_spec()->clear_capacity();
    record.mutable_spec()->clear_machine();
    record.mutable_spec()->clear_labels();
  });
}

void Agents::SetClearing(ConnectionId connection, bool clearing) {
  for (const NodeId node : *presence_.connections.Find(connection)->nodes) {
    SetPresence(node, {.connection = connection, .clearing = clearing});
  }
}

NodeId Agents::Register(const agent::Hello& hello, const v1::NodeSpec& spec) {
  const Node* known = recorder_.model().FindNode(FullName(spec));
  stored::NodeSet record;
  record.set_id(known != nullptr ? known->id() : recorder_.state().NextNodeId());
  *record.mutable_spec() = spec;
  record.set_agent_id(hello.agent_id());
  record.set_journal_id(hello.journal_id());
  const std::string machine = SharedMachine(spec);
  if (spec.machine().empty()) record.mutable_spec()->set_machine(machine);
  Record(record);
  if (spec.host().empty()) return record.id();

  by_host_[spec.host()].insert(record.id());
  std::vector<stored::NodeSet> others;
  for (const Node* other : NodesOn(spec.host())) {
    if (!machine.empty() &&
        (other->spec().machine().empty() || !other->spec().launched_by().empty()))
      others.emplace_back(other->described->record).mutable_spec()->set_machine(machine);
  }
  for (const stored::NodeSet& other : others) Record(other);
  return record.id();
}

void Agents::Record(const stored::NodeSet& record) {
  const Node* known = recorder_.state().nodes.Find(record.id());
  if (known != nullptr && SerializeStably(known->described->record) == SerializeStably(record))
    return;
  recorder_.Control("", [&](stored::ControlEvent& event) { *event.mutable_node_set() = record; });
}

std::vector<const Node*> Agents::NodesOn(const std::string& host) {
  std::vector<const Node*> nodes;
  const auto ids = by_host_.find(host);
  if (ids == by_host_.end()) return nodes;
  absl::erase_if(ids->second, [&](NodeId id) {
    const Node* node = recorder_.state().nodes.Find(id);
    if (node == nullptr || node->spec().host() != host) return true;
    nodes.push_back(node);
    return false;
  });
  if (nodes.empty()) by_host_.erase(ids);
  return nodes;
}

// Only an agent and a front end's node make a pair. Several of one kind were each given their part.
std::string Agents::SharedMachine(const v1::NodeSpec& spec) {
  std::vector<const v1::NodeSpec*> all = {&spec};
  for (const Node* node : NodesOn(spec.host())) {
    if (node->name() != FullName(spec)) all.push_back(&node->spec());
  }
  const auto is_agents = [](const v1::NodeSpec* one) { return one->launched_by().empty(); };
  if (std::ranges::all_of(all, is_agents) || std::ranges::none_of(all, is_agents)) return "";
  for (const v1::NodeSpec* one : all) {
    if (is_agents(one) && !one->machine().empty()) return one->machine();
  }
  return spec.host();
}

Result<NodeId> Agents::Attach(const v1::NodeSpec& spec) {
  agent::Hello hello;
  hello.set_agent_id(spec.launched_by());
  hello.set_journal_id(spec.launched_by());
  *hello.add_nodes() = spec;
  RETURN_IF_ERROR(Check(hello));
  if (recorder_.model().FindNode(FullName(spec)) == nullptr &&
      NodesOn(spec.host()).size() >= limits::kNodesPerMachine)
    return Invalid("{} has {} nodes, which is the limit", spec.host(), limits::kNodesPerMachine);
  const NodeId node = Register(hello, spec);
  SetReady(node, presence_.Of(node).clearing);
  return node;
}

void Agents::SetReady(NodeId node, bool clearing) {
  SetPresence(node, {.connection = kFrontEnd, .clearing = clearing});
}

void Agents::Dismiss(NodeId node) {
  const std::string name = recorder_.state().nodes.Find(node)->name();
  if (recorder_.state().FindCordon(v1::CORDON_KIND_NODE, name) == nullptr) return Remove(node, "");
  SetPresence(node, {.lost = true});
  LoseRuns(node, name + " was lost: it has left its cluster", /*node_fault=*/false);
}

void Agents::Start(const Job& job) {
  agent::Report report;
  report.set_start_time_us(Micros(recorder_.time()));
  StartRun(recorder_, job, report);
}

// Takes this node's current runs out of `held`.
void Agents::Reconcile(NodeId node, bool same_journal, absl::btree_set<RunId>& held) {
  const absl::btree_set<JobId> expected = recorder_.model().JobsOn(node);  // Changes below.
  for (const JobId id : expected) {
    const Job& job = *recorder_.state().jobs.Find(id);
    if (held.erase(LiveRunId(job)) > 0) {
      if (job.progress().extended()) Extend(job);
      if (job.IsLeaving()) Stop(job);
    } else if (!same_journal || job.LiveRun()->state() != v1::RUN_STATE_LEASED) {
      End(job, v1::CAUSE_LOST, job.LiveRun()->node() + " came back without this run");
    } else if (job.IsLeaving()) {
      End(job, v1::CAUSE_STOPPED, "stopped before it started");
    } else {
      Launch(job);
    }
  }
}

void Agents::Disconnect(ConnectionId connection) {
  const auto* link = presence_.connections.Find(connection);
  if (link == nullptr) return;
  for (const NodeId node : *link->nodes) SetPresence(node, {});
  presence_.connections.Erase(connection);
}

void Agents::SetPresence(NodeId node, Presence::OfNode presence) {
  presence_.nodes.Set(node, presence);
  scheduler_.SetReady(node, presence_.IsReady(node));
  if (const auto old = deadline_of_.extract(node)) deadlines_.erase({old.mapped(), node});
  if (presence.connection == 0 && !presence.lost) {
    deadline_of_[node] = now_ + policy_.node_grace;
    deadlines_.emplace(now_ + policy_.node_grace, node);
  }
}

void Agents::Report(ConnectionId connection, const agent::Report& report) {
  const auto* link = presence_.connections.Find(connection);
  if (link == nullptr) return;
  const RunId id = FromMessage(report.id());
  const bool unknown = link->unknown_runs.Find(id) != nullptr;
  if (unknown && report.has_end()) presence_.connections.Mutable(connection).unknown_runs.Erase(id);
  const Job* job = recorder_.state().jobs.Find(id.job);
  const bool current = job != nullptr && job->LiveRun() != nullptr && LiveRunId(*job) == id &&
                       presence_.Of(job->progress().node_id()).connection == connection;
  if (report.has_end()) {
    if (current) {
      End(*job, report.start_time_us(), report.end());
    } else if (auto& stale = presence_.connections.Mutable(connection).stale_runs; !stale.empty()) {
      stale.Erase(id);
      if (stale.empty()) SetClearing(connection, false);
    }
    *recorder_.To(connection).orders.add_acknowledged() = report.id();
  } else if (!current) {
    if (!unknown) StopStale(connection, id);
  } else if (report.start_time_us() != 0 && job->LiveRun()->state() == v1::RUN_STATE_LEASED) {
    StartRun(recorder_, *job, report);
  }
}

void Agents::Launch(const Job& job) {
  const ConnectionId connection = presence_.Of(job.progress().node_id()).connection;
  if (connection != 0) recorder_.To(connection).launches.push_back(job);
}

void Agents::Stop(const Job& job, std::optional<Duration> grace) {
  const ConnectionId connection = presence_.Of(job.progress().node_id()).connection;
  if (connection == 0) return;
  agent::Stop& stop = *recorder_.To(connection).orders.add_stops();
  *stop.mutable_id() = ToMessage(LiveRunId(job));
  if (grace) stop.set_grace_ms(Millis(*grace));
  stop.set_warns(job.progress().loss() == v1::LOSS_PREEMPTION &&
                 job.state != v1::JOB_STATE_CANCELLED);
}

void Agents::Extend(const Job& job) {
  const ConnectionId connection = presence_.Of(job.progress().node_id()).connection;
  if (connection == 0) return;
  agent::Extension& extension = *recorder_.To(connection).orders.add_extensions();
  *extension.mutable_id() = ToMessage(LiveRunId(job));
  extension.set_time_limit_ms(Millis(job.needs().time_limit));
}

void Agents::StopStale(ConnectionId connection, RunId id) {
  agent::Stop& stop = *recorder_.To(connection).orders.add_stops();
  *stop.mutable_id() = ToMessage(id);
  stop.set_stale(true);
}

std::optional<SteadyTime> Agents::NextLoss() const {
  if (deadlines_.empty()) return std::nullopt;
  return deadlines_.begin()->first;
}

std::optional<NodeId> Agents::LoseNext() {
  if (deadlines_.empty() || deadlines_.begin()->first > now_) return std::nullopt;
  const NodeId node = deadlines_.begin()->second;
  SetPresence(node, {.lost = true});
  const Node& lost = *recorder_.state().nodes.Find(node);
  const bool agent_is_away =
      !lost.spec().has_kubernetes() || presence_.WhyUnreachable(lost.spec().executor()).empty();
  const std::string message =
      fmt::format("{} was lost: its {} for {}", lost.name(),
                  !lost.spec().launched_by().empty() ? "heartbeat was missing"
                  : agent_is_away                    ? "agent was away"
                                                     : "cluster was unreachable",
                  FormatDuration(policy_.node_grace));
  LoseRuns(node, message, /*node_fault=*/false);
  return node;
}

void Agents::LoseRuns(NodeId node, const std::string& message, bool node_fault) {
  v1::RunEnd end;
  end.set_cause(v1::CAUSE_LOST);
  end.set_message(message);
  end.set_node_fault(node_fault);
  for (const auto& jobs = recorder_.model().JobsOn(node); !jobs.empty();) {
    End(*recorder_.state().jobs.Find(*jobs.begin()), 0, end);
  }
}

void Agents::End(const Job& job, v1::Cause cause, const std::string& message) {
  v1::RunEnd end;
  end.set_cause(cause);
  end.set_message(message);
  End(job, 0, end);
}

void Agents::End(const Job& job, int64_t start_time_us, const v1::RunEnd& end) {
  if (job.shared().gang == nullptr) return EndRun(recorder_, job, start_time_us, end, policy_);
  const State& state = recorder_.state();
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the record is about to change.
  const Job before = job;
  v1::RunEnd judged = end;
  // Members fail when one of them vanishes, long before its node is given up.
  if (!job.IsLeaving() && !job.shared().gang->independent() && end.exit_code() != 0 &&
      (end.cause() == v1::CAUSE_EXITED || end.cause() == v1::CAUSE_SIGNALLED)) {
    if (const std::string absent = FindAbsentPeer(state, presence_, job); !absent.empty()) {
      judged.set_loss(v1::LOSS_NODE_FAULT);
      *judged.mutable_message() += fmt::format(" while {} of its gang was away", absent);
    }
  }
  EndRun(recorder_, before, start_time_us, judged, policy_);
  if (!before.IsLeaving()) ShareFate(Job(*state.jobs.Find(before.id())));
  const Gang* gang = state.gangs.Find(before.GangKey());
  if (gang != nullptr && gang->queued + gang->held == gang->unsettled)
    AvoidFaultyNodes(recorder_, policy_, *gang);
}

void Agents::ShareFate(const Job& job) {
  const v1::RunEnd& end = job.LastRun()->end();
  const std::string name = ShortId(job.id(), job.submission->is_array());
  if (job.state == v1::JOB_STATE_QUEUED) {
    stored::Preempted why;
    why.set_kind(stored::PREEMPTION_KIND_GANG_RESTART);
    why.set_loss(end.retried() ? v1::LOSS_GANG_RETRY : v1::LOSS_NODE_FAULT);
    why.set_reason(
        fmt::format("stopped to start again with job {} of its gang: {}", name, end.message()));
    EvictGang(job.GangKey(), "", why);
  } else if (job.state == v1::JOB_STATE_FAILED && !job.shared().gang->independent()) {
    CancelGang(recorder_, *this, job.GangKey(), "",
               fmt::format("stopped because job {} of its gang failed: {}", name, end.message()));
  }
}

void Agents::DeleteExecutor(const std::string& name, std::string_view author) {
  recorder_.Control(author, [&](stored::ControlEvent& event) { event.set_executor_deleted(name); });
  const auto nodes = recorder_.state().nodes;  // Changes below.
  nodes.ForEach([&](const Node& node) {
    if (node.spec().executor() == name && node.runs == 0 && !presence_.IsConnected(node.id()))
      Remove(node.id(), author);
  });
}

int64_t Agents::Evict(JobId id, std::string_view author, const stored::Preempted& why) {
  const Job job = *recorder_.state().FindJob(id);
  if (job.state != v1::JOB_STATE_ACTIVE || job.IsLeaving()) return 0;
  if (job.shared().gang != nullptr) return EvictGang(job.GangKey(), author, why);
  Preempt(job, author, why);
  return 1;
}

void Agents::Preempt(const Job& job, std::string_view author, stored::Preempted why) {
  const bool to_restart = why.kind() == stored::PREEMPTION_KIND_GANG_RESTART;
  bool requeue = to_restart || job.needs().survives_preemption;
  if (requeue && !to_restart && CountLosses(job, v1::LOSS_PREEMPTION) >= policy_.max_preemptions) {
    requeue = false;
    *why.mutable_reason() += fmt::format("; the job has used its {} after preemption",
                                         Plural(policy_.max_preemptions, "requeue"));
  }
  if (requeue && !recorder_.state().CanStartAgain(job)) {
    requeue = false;
    *why.mutable_reason() += fmt::format("; {}", kGangIsIncomplete);
  }
  PreemptJob(recorder_, job, author, why, requeue);
  Stop(*recorder_.state().jobs.Find(job.id()));
}

int64_t Agents::EvictGang(const std::string& key, std::string_view author,
                          const stored::Preempted& why) {
  const State& state = recorder_.state();
  std::vector<Job> running;
  state.ForEachMember(*state.gangs.Find(key), [&](const Job& job) {
    if (job.state == v1::JOB_STATE_ACTIVE && !job.IsLeaving()) running.push_back(job);
  });
  for (const Job& job : running) Preempt(job, author, why);
  return static_cast<int64_t>(running.size());
}

}  // namespace berth
