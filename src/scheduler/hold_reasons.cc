#include "scheduler/hold_reasons.h"

#include "base/text.h"

namespace berth {
namespace {

// Empty if they are all met.
std::string ExplainDependencies(const State& state, const Job& job) {
  std::string first;
  int64_t unmet = 0;
  for (Dependency dependency : job.shared().dependencies) {
    if (dependency.when == v1::AFTER_EACH) dependency.index = job.index;
    if (!state.IsLive(dependency, job.submission->number) || unmet++ > 0) continue;
    const Array* array = dependency.index ? nullptr : state.arrays.Find(dependency.number);
    first =
        fmt::format("it waits for {} to {}{}", NameTarget(dependency),
                    dependency.when == v1::AFTER_FAILURE ? "end without success"
                    : dependency.when == v1::AFTER_ANY   ? "end"
                                                         : "succeed",
                    array != nullptr ? " (" + Plural(array->unsettled, "member") + " to go)" : "");
  }
  return unmet > 1 ? fmt::format("{}, and for {} more", first, unmet - 1) : first;
}

bool IsPaused(const State& state, const Job& job) {
  return FromMicros(job.progress().resume_time_us()) > state.time;
}

}  // namespace

std::string NameTarget(const Dependency& dependency) {
  if (dependency.number == 0)
    return "the job set " + Quoted(*SplitOnce(dependency.set_key, '\0').after);
  return "job " +
         ShortId({dependency.number, dependency.index.value_or(0)}, dependency.index.has_value());
}

std::string ExplainHold(const State& state, const Job& job) {
  if (std::string unmet = ExplainDependencies(state, job); !unmet.empty()) return unmet;
  const uint32_t cap = job.shared().at_once;
  if (cap > 0 && !IsPaused(state, job))
    return fmt::format("its array runs at most {} at once", Plural(cap, "member"));
  return fmt::format("it runs again at {}, after its delay: {}",
                     FormatRfc3339(std::chrono::ceil<std::chrono::seconds>(
                         FromMicros(job.progress().resume_time_us()))),
                     job.progress().reason());
}

v1::Explanation DetailHold(const State& state, const Job& job) {
  v1::Explanation out;
  out.set_reason(ExplainHold(state, job));
  if (IsPaused(state, job)) {
    out.set_estimated_start_time_us(job.progress().resume_time_us());
  } else if (job.shared().at_once > 0 && ExplainDependencies(state, job).empty()) {
    out.add_advice(fmt::format("raise the cap: berth update {} --at-once {}",
                               job.submission->number, uint64_t{2} * job.shared().at_once));
  }
  return out;
}

}  // namespace berth
