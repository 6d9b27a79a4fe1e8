#include "core/test_cluster.h"

#include "model/agent_protocol.h"
#include "model/snapshot.h"
#include "scheduler/explain.h"

namespace berth {
namespace {

std::vector<std::string> SnapshotOf(const State& state) {
  std::vector<std::string> parts;
  const Status status = WriteSnapshot(state, [&](std::string_view part) {
    parts.emplace_back(part);
    return Ok();
  });
  EXPECT_TRUE(status.ok());
  return parts;
}

// Totals equal the sums over the jobs, nothing is overcommitted, and nothing that fits waits.
void CheckAccounts(const View& view) {
  std::map<std::string, Queue> queues;
  std::map<NodeId, Node> nodes;
  view.state.jobs.ForEach([&](const Job& job) {
    Queue& queue = queues[job.shared().queue];
    if (job.state == v1::JOB_STATE_QUEUED) {
      queue.queued += job.count;
      view.state.nodes.ForEach([&](const Node& node) {
        EXPECT_FALSE(view.presence.IsReady(node.id()) &&
                     node.HasRoomFor(job.shared().requirements));
      });
    }
    if (job.LiveRun() == nullptr) return;
    Node& node = nodes[job.progress().node_id()];
    ++queue.runs;
    ++node.runs;
    queue.allocated.Add(job.Allocation());
    node.allocated.Add(job.Allocation());
  });
  view.state.queues.ForEach([&](const Queue& queue) {
    const Queue& sum = queues[queue.name()];
    EXPECT_TRUE(std::tie(queue.queued, queue.runs, queue.allocated) ==
                std::tie(sum.queued, sum.runs, sum.allocated));
  });
  view.state.nodes.ForEach([&](const Node& node) {
    EXPECT_TRUE(node.runs == nodes[node.id()].runs && node.allocated == nodes[node.id()].allocated);
    node.allocated.ForEach([&](std::string_view name, int64_t amount) {
      EXPECT_LE(amount, node.capacity().Amount(name));
    });
  });
}

}  // namespace

TestCluster::TestCluster() {
  core_.emplace(Model(), Presence(), kPolicy, now_);
  Settle();
}

void TestCluster::Settle() {
  core_->SetTime(now_);
  for (bool more = true; more;) {
    more = core_->Advance(7);
    const Step step = core_->TakeStep();
    for (const stored::Event& event : step.row.events()) replayed_.Apply(event);
    if (!step.row.events().empty()) replayed_.EndRow();
    log_ += step.row.ShortDebugString();
    Note(step.effects);
    view_ = step.view;
  }
  CheckAccounts(*view_);
  EXPECT_EQ(replayed_.state().sequence, view_->state.sequence);
  EXPECT_EQ(SnapshotOf(replayed_.state()), SnapshotOf(view_->state));
}

void TestCluster::Note(const Effects& effects) {
  for (const auto& [connection, dispatch] : effects) {
    const std::string& node = names_[connection];
    const auto note = [&](const char* verb, RunId id) {
      orders_.push_back(fmt::format("{} {}.{} on {}", verb, ShortId(id.job, true), id.run, node));
    };
    for (const Job& job : dispatch.launches) note("launch", {job.id(), job.LiveRun()->number()});
    for (const auto& stop : dispatch.orders.stops())
      note(stop.stale() ? "kill" : "stop", FromMessage(stop.id()));
    for (const auto& id : dispatch.orders.acknowledged()) note("ack", FromMessage(id));
    if (!dispatch.close.ok()) orders_.push_back("close: " + ErrorOf(dispatch.close));
  }
}

void TestCluster::AddQueue(const std::string& name, double weight) {
  v1::Queue queue;
  queue.set_name(name);
  queue.set_weight(weight);
  ASSERT_OK(core_->CreateQueue(queue, "admin"));
  Settle();
}

Result<Admitted> TestCluster::TrySubmit(const std::vector<Work>& jobs) {
  v1::SubmitRequest request;
  for (const Work& work : jobs) {
    v1::JobSpec& spec = *request.add_jobs();
    spec.add_main()->add_command("true");
    spec.set_queue(work.queue);
    *spec.mutable_resources() = work.needs.ToMessage();
    if (work.count > 1) spec.add_array()->set_last(work.count - 1);
    spec.set_priority(work.priority);
    spec.set_no_requeue(work.no_requeue);
    spec.set_key(work.key);
  }
  ASSIGN_OR_RETURN(SubmitCommand command, PrepareSubmit(request, "user"));
  command.keys_checked_through = view_->state.sequence;
  const auto admitted = core_->Submit(std::move(command));
  Settle();
  RETURN_IF_ERROR(admitted.status());
  return admitted->front();
}

int64_t TestCluster::Cancel(JobRange range) {
  const int64_t cancelled = core_->Cancel({&range, 1}, "user", "");
  Settle();
  return cancelled;
}

void TestCluster::AddNode(const std::string& name, const Resources& capacity) {
  capacities_[name] = capacity;
  Connect(name, {});
}

void TestCluster::Connect(const std::string& name, const Arrival& arrival) {
  agent::Hello hello;
  hello.set_agent_id(arrival.agent_id);
  hello.set_journal_id(arrival.journal_id);
  v1::NodeSpec& node = *hello.add_nodes();
  node.set_executor("hosts");
  node.set_name(name);
  *node.mutable_capacity() = capacities_.at(name).ToMessage();
  for (const RunId run : arrival.runs) *hello.add_runs() = ToMessage(run);
  connections_[name] = names_.size();
  names_.push_back(name);
  core_->agents().Connect(connections_[name], hello);
  Settle();
}

void TestCluster::Disconnect(const std::string& name) {
  core_->agents().Disconnect(connections_.at(name));
  Settle();
}

void TestCluster::ReportStart(const std::string& node, RunId run) {
  agent::Report report;
  *report.mutable_id() = ToMessage(run);
  report.set_start_time_us(Micros(now_.wall));
  core_->agents().Report(connections_.at(node), report);
  Settle();
}

void TestCluster::ReportExit(const std::string& node, RunId run, int code) {
  agent::Report report;
  *report.mutable_id() = ToMessage(run);
  report.mutable_end()->set_cause(v1::CAUSE_EXITED);
  report.mutable_end()->set_exit_code(code);
  core_->agents().Report(connections_.at(node), report);
  Settle();
}

void TestCluster::Pass(Duration time) {
  now_.wall += time;
  now_.steady += time;
  Settle();
}

void TestCluster::Restart() {
  SnapshotReader reader;
  for (const std::string& part : SnapshotOf(view_->state)) ASSERT_OK(reader.Read(part));
  core_.emplace(std::move(reader).Finish(view_->state.sequence), Presence(), kPolicy, now_);
  Settle();
}

const Job& TestCluster::job(JobId id) const {
  const Job* found = replayed_.state().FindJob(id);
  BERTH_CHECK(found != nullptr);
  return *found;
}

std::string TestCluster::Why(JobId id) const {
  return ExplainWait(*view_, job(id).shared().requirements);
}

std::vector<int64_t> TestCluster::Running(const std::vector<std::string>& queues) const {
  std::vector<int64_t> runs;
  runs.reserve(queues.size());
  for (const std::string& name : queues) runs.push_back(view_->state.queues.Find(name)->runs);
  return runs;
}

}  // namespace berth
