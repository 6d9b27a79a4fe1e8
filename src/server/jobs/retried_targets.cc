#include "server/jobs/retried_targets.h"

#include <set>

#include "base/strings.h"
#include "views/queries/job_scan.h"
#include "views/queries/latest_retries.h"

namespace berth {
namespace {

constexpr size_t kMaxRetriesNamed = 100;

// The state of a dependency's target, counting the latest retry in place of each retried member.
struct TargetState {
  uint64_t latest_retry = 0;  // 0 if nothing was retried; ignore the other fields then.
  int64_t failures = 0;
  bool has_live_originals = false;
  std::set<uint64_t> live_retries;
  std::set<uint64_t> retried_again;
};

Result<TargetState> FindTargetState(const v1::Selection& target,
                                    const std::shared_ptr<const View>& view,
                                    const History& history) {
  v1::Selection failed = UnsuccessfulJobs();
  failed.MergeFrom(target);
  ASSIGN_OR_RETURN(const Selector of_failed, Selector::Resolve(failed, {}, view->state, history));
  TargetState state;
  std::vector<uint64_t> numbers;
  RETURN_IF_ERROR(JobScan(view, history, of_failed, of_failed.spans()).ForEach([&](const Job& job) {
    numbers.push_back(job.id().number);
    if (job.IsUnsuccessful()) state.failures += job.count;
  }));
  ASSIGN_OR_RETURN(const Selector of_all, Selector::Resolve(target, {}, view->state, history));
  ASSIGN_OR_RETURN(const RetryReplacements found,
                   FindLatestRetries(numbers, of_all, view, history));
  if (found.retried.empty()) return state;
  state.latest_retry = found.latest;

  for (const Job& job : found.retried) {
    if (job.IsUnsuccessful()) state.failures -= job.count;
    state.retried_again.insert(job.id().number);
  }
  for (const Job& job : found.retries) {
    if (job.IsUnsuccessful()) state.failures += job.count;
    if (!job.IsSettled()) state.live_retries.insert(job.id().number);
  }
  // A job set includes the retries of its jobs, so this scan finds those too.
  RETURN_IF_ERROR(JobScan(view, history, of_all, {}).ForEach([&](const Job& job) {
    if (job.IsSettled()) return;
    if (job.shared().retry_of != 0 && target.ids().empty()) {
      state.live_retries.insert(job.id().number);
    } else {
      state.has_live_originals = true;
    }
  }));
  return state;
}

}  // namespace

Result<std::vector<v1::Dependency>> FollowRetries(const v1::Dependency& dependency,
                                                  const std::string& owner,
                                                  const std::shared_ptr<const View>& view,
                                                  const History& history) {
  v1::Selection target;
  if (dependency.has_job_set()) {
    target.set_job_set(dependency.job_set());
    target.set_user(owner);
  } else {
    target.add_ids(dependency.id());
  }
  ASSIGN_OR_RETURN(const TargetState state, FindTargetState(target, view, history));
  std::vector<v1::Dependency> instead;
  const v1::After when = dependency.when();
  if (state.latest_retry == 0 || (state.failures > 0 && when != v1::AFTER_ANY)) return instead;
  // Leave unchanged what dependencies cannot express: "if any one of these jobs fails", and pairing
  // an array's members with a retry of only some of the target's.
  std::set<uint64_t> retries = state.live_retries;
  if ((when == v1::AFTER_FAILURE && (retries.size() > 1 || state.has_live_originals)) ||
      (when == v1::AFTER_EACH && !retries.empty()))
    return instead;

  if (when != v1::AFTER_FAILURE) {
    instead.push_back(dependency);
    instead.back().set_ignores_past_failures(true);
    // A dependency on a job set waits for the retries in it even if they are not named.
    if (dependency.has_job_set() && retries.size() > kMaxRetriesNamed) return instead;
  } else if (retries.empty()) {
    retries.insert(state.latest_retry);
  }
  const std::optional<std::string_view> index = SplitOnce(dependency.id(), '_').after;
  for (const uint64_t retry : retries) {
    v1::Dependency& added = instead.emplace_back();
    added.set_when(when);
    added.set_id(index ? fmt::format("{}_{}", retry, *index) : std::to_string(retry));
    added.set_ignores_past_failures(state.retried_again.contains(retry));
  }
  return instead;
}

}  // namespace berth
