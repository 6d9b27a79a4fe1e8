#include "views/queries/report.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.h"
#include "scheduler/fairshare/share_tree.h"
#include "views/queries/describe_cluster.h"
#include "views/queries/describe_jobs.h"
#include "views/queries/job_list.h"

namespace berth {
namespace {

v1::Round Describe(const RoundStats& tally) {
  v1::Round round;
  round.set_number(tally.number);
  round.set_round_time_us(Micros(tally.time));
  round.set_duration_us(tally.duration.count());
  round.set_placed(tally.placed);
  *round.mutable_placed_resources() = tally.placed_resources.ToMessage();
  round.set_preempted(tally.preempted);
  *round.mutable_preempted_resources() = tally.preempted_resources.ToMessage();
  return round;
}

template <class Pools>
v1::Rounds RoundsOf(const SchedulerSnapshot& snapshot, Scope scope, const std::string& name,
                    const Pools& pools) {
  const Activity activity = ActivityOf(snapshot, scope, name, {pools.begin(), pools.end()});
  v1::Rounds rounds;
  if (activity.active.number != 0) *rounds.mutable_latest() = Describe(activity.active);
  if (activity.placing.number != 0) *rounds.mutable_latest_placing() = Describe(activity.placing);
  return rounds;
}

// The short id to show. A gang is named by its submission's id, without a member's index.
std::string NameOf(const Job& job) {
  return ShortId(job.id(), job.submission->is_array() && job.shared().gang == nullptr);
}

void DescribePool(const View& view, const PoolSnapshot& pool, v1::Report::OfPool& out) {
  out.set_name(pool.name);
  *out.mutable_rounds() = RoundsOf(view.scheduler, Scope::kPool, pool.name, std::array{pool.name});
  *out.mutable_capacity() = pool.capacity.ToMessage();
  *out.mutable_floating() = view.scheduler.policy->FloatingIn(pool.name).ToMessage();
  const ShareStatus& root = **view.scheduler.shares.Find({pool.name});
  *out.mutable_allocated() = root.used.ToMessage();
  Resources floating;
  for (const Quota& quota : root.quotas) floating.AddNamed(quota.resource, quota.used_now);
  *out.mutable_floating_allocated() = floating.ToMessage();
  for (const PoolSnapshot::Reservation& reserved : pool.reservations) {
    v1::ReservationStatus& status = *out.add_reservations();
    if (const Job* job = view.state.FindJob(reserved.job)) status.set_short_id(NameOf(*job));
    status.set_queue(reserved.queue);
    for (const NodeId node : reserved.nodes) status.add_nodes(view.state.nodes.Find(node)->name());
    status.set_start_time_us(Micros(reserved.start));
  }
  Resources offered;
  view.scheduler.withheld.ForEach([&](const auto& withheld) {
    if (withheld->has_grants &&
        view.state.nodes.Find(withheld->node)->description->pool == pool.name)
      offered.Add(withheld->granted);
  });
  *out.mutable_offered() = offered.ToMessage();
}

using FirstJobByQueue = std::map<std::string_view, const Job*>;

// Finds each queue's first queued job, by urgency, then priority, then id. A held job is chosen
// only if all the queue's queued jobs are held.
FirstJobByQueue FirstQueued(const State& state) {
  FirstJobByQueue firsts;
  FirstJobByQueue held;
  const auto rank = [](const Job& job) { return std::pair(job.needs().urgency, job.priority()); };
  const Template* last = nullptr;
  state.ForEachJob([&](const Job& job) {
    if (job.IsHeld()) held.try_emplace(job.shared().queue, &job);
    // Shortcut: a job that is unchanged since submission and shares the previous job's template has
    // the same queue and rank, and so cannot come first.
    if (!job.IsReleased() || (job.stored_progress == nullptr && &job.shared() == last)) return;
    last = job.stored_progress == nullptr ? &job.shared() : nullptr;
    const Job*& first = firsts[job.shared().queue];
    if (first == nullptr || rank(job) > rank(*first)) first = &job;
  });
  firsts.merge(held);
  return firsts;
}

void DescribeQueues(const View& view, const v1::GetReportRequest& request, v1::Report& report) {
  const std::string& only = request.queue();
  const ShareTree tree(view);
  const FirstJobByQueue firsts =
      request.without_reasons() ? FirstJobByQueue() : FirstQueued(view.state);
  Explainer explainer(view);
  view.state.queues.ForEach([&](const Queue& queue) {
    if (!only.empty() && queue.name() != only) return;
    v1::Report::OfQueue& out = *report.add_queues();
    const std::vector<std::string> pools = tree.PoolsOf(queue.name());
    out.set_name(queue.name());
    *out.mutable_rounds() = RoundsOf(view.scheduler, Scope::kQueue, queue.name(), pools);
    for (const std::string& pool : pools) *out.add_shares() = tree.Of(pool, queue.name());
    out.set_queued(queue.queued);
    if (const auto first = firsts.find(queue.name()); first != firsts.end()) {
      out.set_first_short_id(NameOf(*first->second));
      const Explainer::Summary why = explainer.Summarize(*first->second);
      out.set_first_reason(why.text);
      out.set_first_reason_code(why.code);
    }
  });
}

// Returns nullopt if no member is queued.
std::optional<v1::Explanation> ExplainWaitingMembers(const View& view, uint64_t number, Time now,
                                                     const MayDo& may) {
  constexpr size_t kMaxReasons = 3;
  Explainer explainer(view);
  std::optional<Job> next;
  std::map<std::string, int64_t> counts;
  int64_t waiting = 0;
  view.state.ScanMembers(number, 0, UINT32_MAX, [&](const Job& member) {
    if (member.state != v1::JOB_STATE_QUEUED) return true;
    if (!next || (next->IsHeld() && !member.IsHeld())) next = member;
    counts[explainer.Summarize(member).text] += member.count;
    waiting += member.count;
    return true;
  });
  if (!next) return std::nullopt;
  v1::Explanation out = explainer.Explain(*next, now, may);
  out.set_state(v1::JOB_STATE_QUEUED);
  if (counts.size() == 1) return out;

  std::vector<std::pair<std::string, int64_t>> reasons(counts.begin(), counts.end());
  std::ranges::stable_sort(reasons, std::greater(), [](const auto& one) { return one.second; });
  reasons.resize(std::min(reasons.size(), kMaxReasons));
  std::vector<std::string> parts;
  for (const auto& [reason, members] : reasons) {
    parts.push_back(fmt::format("for {}, {}", Plural(members, "member"), reason));
    waiting -= members;
  }
  if (waiting > 0) parts.push_back(fmt::format("for {} more, other reasons", waiting));
  out.set_reason(fmt::to_string(fmt::join(parts, "; ")));
  return out;
}

Result<v1::Explanation> ExplainArray(const Job& first, const std::shared_ptr<const View>& view,
                                     const History& history, Time now, const MayDo& may) {
  if (auto waiting = ExplainWaitingMembers(*view, first.id().number, now, may))
    return *std::move(waiting);
  v1::GetJobRequest request;
  request.set_id(ShortId(first.id(), /*is_array=*/false));
  ASSIGN_OR_RETURN(const v1::Job array, GetJob(request, view, history));
  v1::Explanation out;
  out.set_state(array.state());
  out.set_reason(array.reason().empty() && array.members().active() > 0
                     ? "none of its members waits"
                     : array.reason());
  return out;
}

}  // namespace

Activity ActivityOf(const SchedulerSnapshot& snapshot, Scope scope, const std::string& name,
                    const std::vector<std::string>& pools) {
  const auto* found = snapshot.activity.Find({scope, name});
  Activity activity = found != nullptr ? **found : Activity();
  for (const std::string& pool : pools) {
    const RoundStats* round = snapshot.latest_rounds.Find(pool);
    if (round != nullptr && round->number > activity.active.number) activity.active = *round;
  }
  return activity;
}

Result<v1::Explanation> ExplainJob(const std::string& id, const std::shared_ptr<const View>& view,
                                   const History& history, Time now, const MayDo& may) {
  ASSIGN_OR_RETURN(const FoundJob found, FindJob(id, view->state, history));
  const Job& job = found.job;
  const bool is_array = job.submission->is_array();
  v1::Explanation out;
  out.set_state(job.state);
  if (found.whole && is_array) {
    ASSIGN_OR_RETURN(out, ExplainArray(job, view, history, now, may));
  } else if (job.state == v1::JOB_STATE_QUEUED) {
    out.MergeFrom(Explainer(*view).Explain(job, now, may));
  } else {
    out.set_reason(JobDescriber(*view).Reason(job));
    if (out.reason().empty() && job.LiveRun() != nullptr)
      out.set_reason("it runs on " + job.LiveRun()->node());
  }
  out.set_id(Ulid(job.id(), job.submission->time));
  out.set_short_id(ShortId(job.id(), is_array && !found.whole));
  return out;
}

Result<v1::Report> MakeReport(const v1::GetReportRequest& request, const View& view) {
  const bool all = request.executor().empty() && request.queue().empty();
  v1::Report report;
  view.scheduler.pools.ForEach([&](const auto& pool) {
    if (view.state.pools.Find(pool->name) != nullptr)
      DescribePool(view, *pool, *report.add_pools());
  });
  const v1::ListExecutorsResponse executors = DescribeExecutors(view);
  for (const v1::ExecutorStatus& executor : executors.executors()) {
    if (!all && executor.name() != request.executor()) continue;
    v1::Report::OfExecutor& out = *report.add_executors();
    out.set_name(executor.name());
    *out.mutable_rounds() =
        RoundsOf(view.scheduler, Scope::kExecutor, executor.name(), executor.pools());
  }
  if (all || !request.queue().empty()) DescribeQueues(view, request, report);
  if (!request.executor().empty() && report.executors().empty()) {
    return Error(Code::kNotFound, "there is no executor {}", Quoted(request.executor()));
  }
  if (!request.queue().empty() && report.queues().empty()) {
    return Error(Code::kNotFound, "there is no queue {}", Quoted(request.queue()));
  }
  return report;
}

}  // namespace berth
