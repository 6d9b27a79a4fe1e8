// What estimates need to know about all live jobs, from one visit to each.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "model/view.h"
#include "scheduler/feasibility/timeline.h"

namespace berth {

// The view must outlive it.
class JobCensus {
 public:
  // The waiting jobs of one account that go before one of them.
  struct Ahead {
    int64_t jobs = 0;
    // These leave out the jobs that have a reservation or a claim, which the timelines count. The
    // size is a sum of dominant shares of the cluster, and the work is that times expected seconds.
    double size = 0;
    double work = 0;
    bool by_limits = true;  // All of their run times are expected from time limits.
  };

  // Selects those of an account's waiting jobs that count as ahead of a job, or behind it.
  struct Line {
    bool Has(const Job& job) const { return !has || has(job); }

    std::string key;  // Within an account, lines with equal keys must have the same jobs.
    std::function<bool(const Job&)> has;  // Empty for all jobs.
  };

  struct Run {
    const Job* job = nullptr;
    Tenancy tenancy;
    NodeId node = 0;
    bool is_terminating = false;
  };

  explicit JobCensus(const View& view);

  // The job must be released. It is that member of its record which `job.id()` names, and
  // the line must have it.
  Ahead AheadOf(const Job& job, const Line& line);
  // How many jobs of the job's account wait in the line.
  int64_t InLineWith(const Job& job, const Line& line);
  // For how long the waiting jobs of all accounts would keep the whole cluster busy.
  Duration Backlog();

  // The runs that have begun most recently, the latest first.
  const std::vector<const Job*>& latest_runs() const { return latest_runs_; }
  const std::vector<Run>& runs() const { return runs_; }
  bool has_held_jobs() const { return has_held_jobs_; }
  // Calls `visit(std::span<const Job* const>)` with the released jobs of each account, by id.
  template <class Visit>
  void ForEachAccount(Visit visit) const {
    for (const auto& [key, account] : accounts_) visit(std::span(account.jobs));
  }

  // How long a job that has yet to start is expected to run.
  std::pair<Duration, Basis> RunTimeOf(const Job& job) const;
  double SizeOf(const Requirements& needs) const;
  bool AreInOneAccount(const Job& one, const Job& other) const;

 private:
  using Order = std::tuple<int64_t, int64_t, Time, JobId>;

  struct Entry {
    Order order;
    const Job* job = nullptr;
    Ahead before;
  };
  struct Ordered {
    std::vector<Entry> entries;
    int64_t count = 0;
  };
  struct Account {
    std::vector<const Job*> jobs;
    int64_t count = 0;
    std::map<std::string, Ordered> lines;  // By Line::key. Each is made on first use.
  };

  Account& AccountOf(const Job& job);
  const Ordered& InOrder(const Job& job, const Line& line);
  Order OrderOf(const Job& job) const;
  void Count(const Job& job, int64_t members, Ahead& ahead) const;

  const View& view_;
  std::map<std::pair<std::string_view, std::string_view>, Account> accounts_;
  std::vector<JobId> on_timelines_;  // Sorted.
  std::vector<Run> runs_;
  bool has_held_jobs_ = false;
  std::vector<const Job*> latest_runs_;
  std::optional<Duration> backlog_;
};

}  // namespace berth
