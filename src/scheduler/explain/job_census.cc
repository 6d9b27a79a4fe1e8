#include "scheduler/explain/job_census.h"

#include <algorithm>

#include "base/limits.h"
#include "scheduler/backlog/job_order.h"

namespace berth {
namespace {

constexpr size_t kLatestRuns = 256;
// The backlog is estimated from at most so many records of each account.
constexpr size_t kBacklogSample = 64;

}  // namespace

JobCensus::JobCensus(const View& view) : view_(view) {
  int64_t live_runs = 0;
  view.state.queues.ForEach([&](const Queue& queue) { live_runs += queue.runs; });
  runs_.reserve(live_runs);
  const Template* last = nullptr;
  Account* account = nullptr;
  std::vector<std::pair<Time, const Job*>> leases;
  view.state.ForEachJob([&](const Job& job) {
    if (job.IsReleased()) {
      // One user's jobs mostly come in a row.
      const Template& shared = job.shared();
      if (last == nullptr || last->queue != shared.queue || last->user() != shared.user())
        account = &AccountOf(job);
      last = &shared;
      account->jobs.push_back(&job);
      account->count += job.count;
    } else if (job.LiveRun() != nullptr) {
      runs_.push_back({&job, Tenancy::Of(job), job.progress().node_id(), job.IsTerminating()});
      leases.emplace_back(runs_.back().tenancy.since, &job);
    } else if (job.IsHeld()) {
      has_held_jobs_ = true;
    }
  });
  const auto later = [](const auto& one, const auto& other) {
    return one.first != other.first ? one.first > other.first
                                    : one.second->id() > other.second->id();
  };
  const auto end = leases.begin() + std::min(std::ssize(leases), std::ptrdiff_t{kLatestRuns});
  std::nth_element(leases.begin(), end, leases.end(), later);
  std::sort(leases.begin(), end, later);
  std::transform(leases.begin(), end, std::back_inserter(latest_runs_),
                 [](const auto& lease) { return lease.second; });

  view.scheduler.pools.ForEach([&](const auto& pool) {
    for (const auto& reservation : pool->reservations) on_timelines_.push_back(reservation.job);
  });
  view.scheduler.withheld.ForEach([&](const auto& withheld) {
    std::ranges::copy(withheld->claimants, std::back_inserter(on_timelines_));
  });
  std::ranges::sort(on_timelines_);
}

JobCensus::Account& JobCensus::AccountOf(const Job& job) {
  const Template& shared = job.shared();
  const bool by_user = view_.state.queues.Find(shared.queue)->settings->fair_users();
  return accounts_[{shared.queue, by_user ? std::string_view(shared.user()) : ""}];
}

bool JobCensus::AreInOneAccount(const Job& one, const Job& other) const {
  return one.shared().queue == other.shared().queue &&
         (one.shared().user() == other.shared().user() ||
          !view_.state.queues.Find(one.shared().queue)->settings->fair_users());
}

std::pair<Duration, Basis> JobCensus::RunTimeOf(const Job& job) const {
  return ExpectedRunTime(job.needs().time_limit,
                         view_.state.run_times.Predict(*job.submission).run_time);
}

double JobCensus::SizeOf(const Requirements& needs) const {
  const double asked = DominantShare(needs.resources, view_.state.known_capacity);
  if (!needs.exclusive || view_.state.nodes.empty()) return asked;
  return std::max(asked, 1 / static_cast<double>(view_.state.nodes.size()));
}

JobCensus::Order JobCensus::OrderOf(const Job& job) const {
  Resources size;
  size.Add(job.needs().resources, job.shared().gang != nullptr ? job.shared().gang->size() : 1);
  const State& state = view_.state;
  return {-int64_t{job.needs().urgency}, -int64_t{job.priority()},
          scheduler::DeadlineOf(state, *job.submission, job.WaitsSince(),
                                state.run_times.Predict(*job.submission), size),
          job.id()};
}

// Adds the first `members` of the record.
void JobCensus::Count(const Job& job, int64_t members, Ahead& ahead) const {
  ahead.jobs += members;
  if (std::ranges::binary_search(on_timelines_, job.id()))
    members = job.shared().gang != nullptr ? 0 : members - 1;
  if (members <= 0) return;
  const auto [run_time, basis] = RunTimeOf(job);
  const double size = static_cast<double>(members) * SizeOf(job.needs());
  ahead.size += size;
  ahead.work += size * Seconds(run_time);
  ahead.by_limits = ahead.by_limits && basis == Basis::kLimit;
}

const JobCensus::Ordered& JobCensus::InOrder(const Job& job, const Line& line) {
  Account& account = AccountOf(job);
  const auto [found, is_new] = account.lines.try_emplace(line.key);
  Ordered& ordered = found->second;
  if (!is_new) return ordered;
  std::vector<Entry>& entries = ordered.entries;
  if (!line.has) entries.reserve(account.jobs.size());
  for (const Job* other : account.jobs) {
    if (line.Has(*other)) entries.push_back({OrderOf(*other), other});
  }
  if (!std::ranges::is_sorted(entries, {}, &Entry::order))
    std::ranges::sort(entries, {}, &Entry::order);
  Ahead ahead;
  for (Entry& entry : entries) {
    entry.before = ahead;
    Count(*entry.job, entry.job->count, ahead);
  }
  ordered.count = ahead.jobs;
  return ordered;
}

JobCensus::Ahead JobCensus::AheadOf(const Job& job, const Line& line) {
  const std::vector<Entry>& entries = InOrder(job, line).entries;
  const Entry& own = *std::prev(std::ranges::upper_bound(entries, OrderOf(job), {}, &Entry::order));
  Ahead ahead = own.before;
  Count(*own.job, (job.index - own.job->index) / own.job->step, ahead);
  return ahead;
}

int64_t JobCensus::InLineWith(const Job& job, const Line& line) { return InOrder(job, line).count; }

Duration JobCensus::Backlog() {
  if (backlog_) return *backlog_;
  double seconds = 0;
  for (const auto& [key, account] : accounts_) {
    Ahead sample;
    const size_t step = account.jobs.size() / kBacklogSample + 1;
    for (size_t at = 0; at < account.jobs.size(); at += step)
      Count(*account.jobs[at], account.jobs[at]->count, sample);
    if (sample.jobs > 0)
      seconds +=
          sample.work * static_cast<double>(account.count) / static_cast<double>(sample.jobs);
  }
  return *(backlog_ = std::chrono::milliseconds(
               std::llround(std::min(1000 * seconds, double{limits::kDurationMs}))));
}

}  // namespace berth
