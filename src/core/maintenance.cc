#include "core/maintenance.h"

namespace berth {
namespace {

constexpr size_t kSubmissionsToBlame = 3;
// One array has to fail so many times as often, and to succeed elsewhere.
constexpr int kPatienceWithOneArray = 4;
// Whatever the jobs do, three quarters of a pool stay.
constexpr int64_t kNodesPerTakenOut = 4;

// Not for what a job brings on itself wherever it runs.
bool CouldBeTheNode(const stored::JobEvent& event) {
  const v1::RunEnd& end = event.run_ended().end();
  if (event.subject().before() != v1::JOB_STATE_ACTIVE) return false;
  return end.cause() == v1::CAUSE_START_FAILED || end.cause() == v1::CAUSE_SIGNALLED ||
         (end.cause() == v1::CAUSE_EXITED && end.exit_code() != 0);
}

}  // namespace

Maintenance::Maintenance(Recorder& recorder, Agents& agents, const Policy& policy)
    : recorder_(recorder), agents_(agents), policy_(policy) {
  recorder.state().cordons.ForEach([&](const auto& cordon) { Expect(*cordon); });
}

void Maintenance::Expect(const v1::Cordon& cordon) {
  for (const int64_t time_us : {cordon.drain_time_us(), cordon.lift_time_us()}) {
    if (time_us != 0) deadlines_.emplace(FromMicros(time_us), cordon.name());
  }
}

void Maintenance::Hear(const stored::Event& event) {
  if (event.control().has_cordon_set()) Expect(event.control().cordon_set());
  if (event.job().has_run_ended() && policy_.node_failures > 0) HearEnd(event.job());
}

void Maintenance::HearEnd(const stored::JobEvent& event) {
  const stored::Subject& subject = event.subject();
  const bool succeeded = subject.after() == v1::JOB_STATE_SUCCEEDED;
  if (!succeeded && !CouldBeTheNode(event)) return;
  const Node* node = recorder_.model().FindNode(subject.node());
  if (node == nullptr) return;
  streaks_.resize(std::max<size_t>(streaks_.size(), node->id() + 1));
  Streak& streak = streaks_[node->id()];
  if (succeeded) {
    streak = {.latest = Streak::Latest::kSuccess};
    return;
  }
  streak.latest = Streak::Latest::kFailure;
  if (streak.numbers.size() < kSubmissionsToBlame &&
      std::ranges::count(streak.numbers, subject.number()) == 0)
    streak.numbers.push_back(subject.number());
  // Not at each failure, because it looks at every node.
  if (++streak.failures % policy_.node_failures != 0 || !IsToBlame(*node, streak)) return;
  TakeOut(*node, event);
  streak = {};
}

bool Maintenance::IsToBlame(const Node& node, const Streak& streak) const {
  const State& state = recorder_.state();
  if (state.CordonOn(*node.described) != nullptr) return false;
  if (streak.numbers.size() < kSubmissionsToBlame) {
    const Array* array = state.arrays.Find(streak.numbers.back());
    if (streak.failures < int64_t{kPatienceWithOneArray} * policy_.node_failures ||
        array == nullptr || array->succeeded == 0)
      return false;
  }
  int64_t nodes = 0;
  int64_t taken_out = 0;
  int64_t lead = 0;  // Of the other nodes that work over those that do not.
  state.nodes.ForEach([&](const Node& other) {
    if (other.described->pool != node.described->pool) return;
    ++nodes;
    const v1::Cordon* cordon = state.CordonOn(*other.described);
    if (cordon != nullptr && cordon->lift_time_us() != 0) ++taken_out;
    if (cordon != nullptr || other.id() == node.id() || other.id() >= streaks_.size()) return;
    const Streak::Latest latest = streaks_[other.id()].latest;
    if (latest == Streak::Latest::kSuccess && agents_.presence().IsReady(other.id())) ++lead;
    if (latest == Streak::Latest::kFailure) --lead;
  });
  return lead > 0 && taken_out < std::max<int64_t>(nodes / kNodesPerTakenOut, 1);
}

void Maintenance::TakeOut(const Node& node, const stored::JobEvent& last) {
  const stored::Subject& subject = last.subject();
  const std::string reason = fmt::format(
      "{} jobs in a row failed there while other nodes worked; the last was {}: {}",
      streaks_[node.id()].failures, ShortId(RangeOf(subject).first(), subject.is_array()),
      last.run_ended().end().message());
  recorder_.Control("", [&](stored::ControlEvent& event) {
    v1::Cordon& cordon = *event.mutable_cordon_set();
    cordon.set_kind(v1::CORDON_KIND_NODE);
    cordon.set_name(node.name());
    cordon.set_reason(reason);
    cordon.set_author("berth");
    cordon.set_cordon_time_us(event.time_us());
    cordon.set_lift_time_us(Micros(recorder_.time() + policy_.node_rest));
  });
}

void Maintenance::Act() {
  const auto has_come = [&](int64_t time_us) {
    return time_us != 0 && FromMicros(time_us) <= recorder_.time();
  };
  while (!deadlines_.empty() && deadlines_.begin()->first <= recorder_.time()) {
    const std::string name = deadlines_.extract(deadlines_.begin()).value().second;
    const v1::Cordon* found = recorder_.state().FindCordon(v1::CORDON_KIND_NODE, name);
    if (found == nullptr) continue;
    v1::Cordon cordon = *found;
    if (has_come(cordon.drain_time_us())) Drain(cordon);
    if (!has_come(cordon.lift_time_us())) continue;
    cordon.set_reason("it is tried again");
    recorder_.Control(
        "", [&](stored::ControlEvent& event) { *event.mutable_cordon_lifted() = cordon; });
  }
}

void Maintenance::Drain(const v1::Cordon& cordon) {
  stored::Preempted why;
  why.set_kind(stored::PREEMPTION_KIND_DRAIN);
  why.set_remark(cordon.reason());
  why.set_reason(fmt::format("preempted because {} drained {}{}{}", cordon.author(), cordon.name(),
                             cordon.reason().empty() ? "" : ": ", cordon.reason()));
  const Node* node = recorder_.model().FindNode(cordon.name());
  for (const JobId id : recorder_.model().JobsOn(node->id()))
    agents_.Evict(id, cordon.author(), why);
}

std::optional<Time> Maintenance::NextDeadline() const {
  return deadlines_.empty() ? std::nullopt : std::optional(deadlines_.begin()->first);
}

}  // namespace berth
