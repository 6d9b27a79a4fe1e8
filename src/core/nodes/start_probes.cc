#include "core/nodes/start_probes.h"

#include "model/agent_protocol.h"
#include "scheduler/feasibility/fit.h"

namespace berth {
namespace {

constexpr size_t kMaxProbedNodes = 64;
constexpr size_t kMaxActiveInquiries = 16;
constexpr Duration kProbeTimeout = std::chrono::seconds(5);
// Once some node has the thing, further answers only say which nodes to avoid, so the wait is
// short.
constexpr Duration kProbeTimeoutOnceFound = std::chrono::seconds(1);

}  // namespace

StartProbes::Subject StartProbes::SubjectOf(const Job& job) {
  const std::string& command = job.submission->command;
  return {&job.shared(), command.substr(0, command.find('\0'))};
}

// The job's own node comes first.
std::vector<const Node*> StartProbes::NodesToAsk(const Job& job) const {
  const State& state = recorder_.state();
  std::vector<const Node*> nodes = {state.nodes.Find(job.progress().node_id())};
  if (nodes[0] == nullptr) return {};
  const Shape shape = Shape::Of(job.shared().needs);
  state.nodes.Scan(0, [&](const Node& node) {
    // Only the agents of hosts answer probes. They are also the only ones with a lease, hence
    // `grace_ms`.
    if (&node != nodes[0] && node.description->record.grace_ms() != 0 &&
        presence_.IsConnected(node.id()) && Fit(shape, job.needs(), *node.description))
      nodes.push_back(&node);
    return nodes.size() < kMaxProbedNodes;
  });
  return nodes;
}

bool StartProbes::Defer(ConnectionId connection, const Job& job, const agent::Report& report) {
  Subject subject = SubjectOf(job);
  auto known = ids_.find(subject);
  if (known == ids_.end()) {
    if (NodesToAsk(job).size() < 2) return false;
    known = ids_.emplace(std::move(subject), ++last_id_).first;
    inquiries_[last_id_].job = job;
    waiting_.push_back(last_id_);
  }
  inquiries_.at(known->second).held[FromMessage(report.id())] = {connection, report};
  return true;
}

void StartProbes::Begin(uint64_t id, SteadyTime now) {
  Inquiry& inquiry = inquiries_.at(id);
  for (const Node* node : NodesToAsk(inquiry.job)) {
    const ConnectionId connection = presence_.Of(node->id()).connection;
    if (connection != 0 && inquiry.awaited.emplace(connection, node->name()).second)
      recorder_.To(connection).probes.emplace_back(id, inquiry.job);
  }
  inquiry.deadline = inquiry.awaited.empty() ? now : now + kProbeTimeout;
  active_.insert(id);
}

void StartProbes::OnResult(ConnectionId connection, const agent::ProbeResult& result,
                           SteadyTime now) {
  const auto found = inquiries_.find(result.id());
  if (found == inquiries_.end()) return;
  Inquiry& inquiry = found->second;
  const auto asked = inquiry.awaited.extract(connection);
  if (!asked) return;
  (result.can_start() ? inquiry.having : inquiry.lacking).insert(asked.mapped());
  if (inquiry.awaited.empty()) {
    inquiry.deadline = now;
  } else if (!inquiry.having.empty() && inquiry.lacking.contains(inquiry.job.LiveRun()->node())) {
    inquiry.deadline = std::min(inquiry.deadline, now + kProbeTimeoutOnceFound);
  }
}

void StartProbes::Conclude(Inquiry& inquiry, std::vector<Verdict>& verdicts) {
  // If the node where the start failed finds nothing wrong, then probes cannot detect the cause,
  // and the other nodes' answers mean nothing. A program built for another processor is an example.
  const bool moves =
      !inquiry.having.empty() && inquiry.lacking.contains(inquiry.job.LiveRun()->node());
  for (auto& [run, verdict] : inquiry.held) {
    if (moves) verdict.lacking.assign(inquiry.lacking.begin(), inquiry.lacking.end());
    verdicts.push_back(std::move(verdict));
  }
}

std::vector<StartProbes::Verdict> StartProbes::TakeVerdicts(SteadyTime now) {
  std::vector<Verdict> verdicts;
  absl::erase_if(active_, [&](uint64_t id) {
    Inquiry& inquiry = inquiries_.at(id);
    if (now < inquiry.deadline) return false;
    Conclude(inquiry, verdicts);
    ids_.erase(SubjectOf(inquiry.job));
    inquiries_.erase(id);
    return true;
  });
  for (; !waiting_.empty() && active_.size() < kMaxActiveInquiries; waiting_.pop_front())
    Begin(waiting_.front(), now);
  return verdicts;
}

std::optional<SteadyTime> StartProbes::NextDeadline() const {
  std::optional<SteadyTime> next;
  for (const uint64_t id : active_) next = Earlier(next, inquiries_.at(id).deadline);
  return next;
}

}  // namespace berth
