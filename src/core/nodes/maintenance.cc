#include "core/nodes/maintenance.h"

namespace berth {

Maintenance::Maintenance(Recorder& recorder, Agents& agents)
    : recorder_(recorder), agents_(agents) {
  recorder.state().cordons.ForEach([&](const auto& cordon) { AddDeadlines(*cordon); });
}

void Maintenance::AddDeadlines(const v1::Cordon& cordon) {
  for (const int64_t time_us : {cordon.drain_time_us(), cordon.lift_time_us()}) {
    if (time_us != 0) deadlines_.emplace(FromMicros(time_us), cordon.name());
  }
}

void Maintenance::OnEvent(const stored::Event& event) {
  if (event.control().has_cordon_set()) AddDeadlines(event.control().cordon_set());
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
