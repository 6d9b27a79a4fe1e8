#include "scheduler/explain/hold_reasons.h"

#include "base/strings.h"

namespace berth {
namespace {

std::optional<v1::Reason> FirstUnmetDependency(const State& state, const Job& job) {
  std::optional<v1::Reason> reason;
  for (Dependency dependency : job.shared().dependencies) {
    if (dependency.when == v1::AFTER_EACH) dependency.index = job.index;
    if (!state.IsLive(dependency, job.submission->number)) continue;
    if (reason) {
      reason->set_others(reason->others() + 1);
      continue;
    }
    reason = DependencyReason(dependency);
    if (const Array* array = dependency.index ? nullptr : state.arrays.Find(dependency.number))
      reason->set_members(array->unsettled);
  }
  return reason;
}

}  // namespace

v1::Reason DependencyReason(const Dependency& dependency) {
  v1::Reason reason;
  reason.set_code(v1::REASON_DEPENDENCY);
  reason.set_after(dependency.when);
  if (dependency.number == 0) {
    reason.set_name(std::string(*SplitOnce(dependency.set_key, '\0').after));
  } else {
    reason.set_job(
        ShortId({dependency.number, dependency.index.value_or(0)}, dependency.index.has_value()));
  }
  return reason;
}

std::optional<Time> RetryTime(const View& view, const Job& job) {
  const Time time = FromMicros(job.progress().resume_time_us());
  return time > view.scheduler.time ? std::optional(time) : std::nullopt;
}

v1::Reason WhyHeld(const View& view, const Job& job) {
  if (auto unmet = FirstUnmetDependency(view.state, job)) return *std::move(unmet);
  v1::Reason reason;
  if (job.shared().at_once > 0 && !RetryTime(view, job)) {
    reason.set_code(v1::REASON_ARRAY_CAP);
    reason.set_members(job.shared().at_once);
  } else {
    reason.set_code(v1::REASON_RETRY_DELAY);
    reason.set_time_us(job.progress().resume_time_us());
    reason.set_value(job.progress().reason());
  }
  return reason;
}

std::optional<v1::Reason> WhyGangIsNotReady(const View& view, const Gang& gang) {
  if (gang.IsReady()) return std::nullopt;
  v1::Reason reason;
  const int64_t terminating = gang.unsettled - gang.queued - gang.held;
  if (!gang.IsComplete()) {
    reason.set_code(v1::REASON_GANG_INCOMPLETE);
    *reason.mutable_gang() = *gang.member_template->gang;
    reason.set_members(gang.arrived);
  } else if (terminating > 0) {
    reason.set_code(v1::REASON_GANG_TERMINATING);
    reason.set_members(terminating);
  } else {
    reason.set_code(v1::REASON_GANG_MEMBER_HELD);
    view.state.ForEachMember(gang, [&](const Job& member) {
      if (!member.IsHeld() || !reason.causes().empty()) return;
      reason.set_job(ShortId(member.id(), member.submission->is_array()));
      *reason.add_causes() = WhyHeld(view, member);
    });
  }
  return reason;
}

}  // namespace berth
