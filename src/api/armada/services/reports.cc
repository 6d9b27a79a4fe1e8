// The service schedulerobjects.SchedulerReporting: text reports on the scheduler, a queue or a job.
//
// Armada schedules each executor separately and calls that an attempt, so the reports have a
// section for each executor. berth schedules by pool, and reports a scheduling round of one of the
// executor's pools as its attempt.
#include <absl/time/time.h>

#include "api/armada/common.h"
#include "base/strings.h"
#include "compat/armada/reporting.pb.h"
#include "pod/pod_spec.h"
#include "scheduler/explain/explainer.h"
#include "scheduler/explain/wording.h"
#include "views/queries/describe_cluster.h"
#include "views/queries/report.h"
#include "views/queries/selector.h"

namespace berth::armada {
namespace {

using ByUrgency = std::map<int32_t, Resources>;

// The most groups of waiting jobs that a queue's report explains. Each explanation examines every
// node.
constexpr size_t kMaxGroupsExplained = 20;

// A piece of a report: lines of "Label: value" with the values aligned, and other blocks indented
// below their labels.
class Block {
 public:
  void Add(const std::string& label, std::string value) {
    lines_.push_back({label + ":", std::move(value)});
  }
  void Add(const std::string& label, int64_t value) { Add(label, std::to_string(value)); }
  void Nest(const std::string& label, const Block& inner, const char* if_empty = "none") {
    lines_.push_back({label + ":", inner.lines_.empty() ? if_empty : "", inner.ToString()});
  }

  std::string ToString() const {
    size_t width = 0;
    for (const Line& line : lines_) width = std::max(width, line.nested ? 0 : line.label.size());
    std::string text;
    for (const Line& line : lines_) {
      text += line.value.empty() ? line.label
                                 : fmt::format("{:<{}} {}", line.label, line.nested ? 0 : width,
                                               Printable(line.value));
      text += '\n';
      const std::string nested = line.nested.value_or("");
      for (const std::string_view inner : Split(nested, '\n'))
        text += inner.empty() ? "" : fmt::format("  {}\n", inner);
    }
    return text;
  }

 private:
  struct Line {
    std::string label;
    std::string value;
    std::optional<std::string> nested;
  };
  std::vector<Line> lines_;
};

// Formats a time as Go's time.Time prints it.
std::string GoTime(Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%E*S +0000 UTC", absl::FromUnixMicros(Micros(time)),
                          absl::UTCTimeZone());
}

std::string Format(const Resources& resources) {
  std::vector<std::string> parts;
  resources.ForEach([&](std::string_view name, int64_t amount) {
    if (amount != 0)
      parts.push_back(
          fmt::format("{}: {}", KubernetesResource(name), FormatQuantity(name, amount)));
  });
  return fmt::format("{{{}}}", fmt::join(parts, ", "));
}

void AddResources(Block& block, const std::string& label, const ByUrgency& by_urgency) {
  Resources total;
  std::vector<std::string> parts;
  for (const auto& [urgency, resources] : by_urgency) {
    total.Add(resources);
    parts.push_back(fmt::format("{}: {}", urgency, Format(resources)));
  }
  block.Add(label, Format(total));
  block.Add(label + " (by priority)", fmt::format("{{{}}}", fmt::join(parts, ", ")));
}

// Writes one report from the view that is current when it is constructed.
class Reporter {
 public:
  explicit Reporter(Server& server) : server_(server), view_(server.feed().view()) {}

  std::string OfScheduler(int verbosity) {
    return ByExecutor([&](const v1::ExecutorStatus& executor) {
      const Activity activity =
          ActivityOf(view_->scheduler, Scope::kExecutor, executor.name(), PoolsOf(executor));
      return Attempts(activity, [&](const RoundStats& round, bool is_latest) {
        return RoundBlock(executor, round, is_latest, verbosity);
      });
    });
  }

  std::string OfQueue(const std::string& written) {
    const std::string name(Trim(written));
    const Queue* queue = view_->state.queues.Find(name);
    return ByExecutor([&](const v1::ExecutorStatus& executor) {
      // A round considers every queue that has jobs waiting.
      const auto pools =
          queue != nullptr && queue->queued > 0 ? PoolsOf(executor) : std::vector<std::string>();
      const Activity activity = ActivityOf(view_->scheduler, Scope::kQueueOnExecutor,
                                           QueueOnExecutor(executor.name(), name), pools);
      return Attempts(activity, [&](const RoundStats& round, bool is_latest) {
        return QueueBlock(executor.name(), name, round, is_latest);
      });
    });
  }

  Result<std::string> OfJob(const Caller& caller, const std::string& written) {
    const std::string id(Trim(written));
    if (!ParseUlid(id))
      return Invalid("{} is not a valid jobId", Printable(id.substr(0, limits::kIdentifierBytes)));
    ASSIGN_OR_RETURN(std::optional<Job> job,
                     FindByUlid(caller, id, *view_, server_.views().history()));
    // Armada reports only on recent attempts, so a job that has left memory is shown only if it was
    // placed lately.
    if (job && view_->state.FindJob(job->id()) == nullptr &&
        !server_.views().statistics().WasPlacedRecently(job->id()))
      job.reset();
    return ByExecutor([&](const v1::ExecutorStatus& executor) {
      return job ? JobBlock(executor, *job) : Block();
    });
  }

 private:
  // Queued jobs with the same requirements, owner and gang. The first stands for them all.
  struct SimilarJobs {
    const Job* first = nullptr;
    int64_t jobs = 0;
  };
  struct Jobs {
    std::map<std::string, ByUrgency> allocated;  // Keyed by executor.
    // Keyed by requirements, owner and gang.
    std::map<std::tuple<const Requirements*, std::string_view, std::string>, SimilarJobs> queued;
  };

  static std::vector<std::string> PoolsOf(const v1::ExecutorStatus& executor) {
    return {executor.pools().begin(), executor.pools().end()};
  }

  std::string ByExecutor(const std::function<Block(const v1::ExecutorStatus&)>& describe) const {
    Block report;
    const v1::ListExecutorsResponse list = DescribeExecutors(*view_);
    for (const v1::ExecutorStatus& executor : list.executors()) {
      if (executor.known_nodes() > 0)
        report.Nest(executor.name(), describe(executor), "no recent attempt");
    }
    return report.ToString();
  }

  static Block Attempts(const Activity& activity,
                        const std::function<Block(const RoundStats&, bool is_latest)>& describe) {
    Block block;
    for (const RoundStats* round : {&activity.active, &activity.placing}) {
      block.Nest(
          round == &activity.active ? "Most recent attempt" : "Most recent successful attempt",
          round->number != 0 ? describe(*round, round->number == activity.active.number) : Block());
    }
    return block;
  }

  // The first call counts the jobs of all queues in one pass.
  const Jobs& JobsOf(const std::string& queue) {
    if (!std::exchange(has_counted_, true)) {
      view_->state.ForEachJob([&](const Job& job) {
        Jobs& jobs = jobs_[job.shared().queue];
        if (const v1::Run* run = job.LiveRun())
          jobs.allocated[ExecutorOf(run->node())][job.needs().urgency].Add(job.Allocation());
        if (job.state != v1::JOB_STATE_QUEUED) return;
        SimilarJobs& group =
            jobs.queued
                .try_emplace({&job.needs(), job.shared().owner, job.GangKey()}, SimilarJobs{&job})
                .first->second;
        group.jobs += job.count;
      });
    }
    return jobs_[queue];
  }

  Explainer& ExplainerOn(const std::string& executor) {
    if (!explainer_) explainer_.emplace(*view_);
    explainer_->LookOnlyAt(executor);
    return *explainer_;
  }

  // Returns the queues that had jobs placed or preempted on `executor` in that round. The scheduler
  // keeps only a queue's latest active round and its latest round with a placement, so a queue is
  // missing if both are newer than `round`.
  std::map<std::string, RoundStats> QueuesIn(const std::string& executor, uint64_t round) const {
    const std::string prefix = QueueOnExecutor(executor, "");
    std::map<std::string, RoundStats> queues;
    view_->state.queues.ForEach([&](const Queue& queue) {
      const Activity activity =
          ActivityOf(view_->scheduler, Scope::kQueueOnExecutor, prefix + queue.name(), {});
      for (const RoundStats* tally : {&activity.active, &activity.placing}) {
        if (tally->number == round) queues[queue.name()] = *tally;
      }
    });
    return queues;
  }

  Block RoundBlock(const v1::ExecutorStatus& executor, const RoundStats& round, bool is_latest,
                   int verbosity) {
    ByUrgency placed;
    // Index 0 is for the queues that had jobs scheduled, and 1 for those that had jobs preempted.
    std::array<Block, 2> nested;
    std::array<std::vector<std::string>, 2> names;
    for (const auto& [queue, tally] : QueuesIn(executor.name(), round.number)) {
      for (const auto& [urgency, resources] : tally.placed_by_urgency)
        placed[urgency].Add(resources);
      for (const int side : {0, 1}) {
        if ((side == 0 ? tally.placed : tally.preempted) == 0) continue;
        names.at(side).push_back(queue);
        nested.at(side).Nest(queue, verbosity > 1
                                        ? QueueBlock(executor.name(), queue, tally, is_latest)
                                        : ShortQueueBlock(tally));
      }
    }
    Block block;
    block.Add("Started", GoTime(round.time));
    block.Add("Finished", GoTime(round.time + round.duration));
    block.Add("Duration", absl::FormatDuration(absl::FromChrono(round.duration)));
    block.Add("Total capacity", Format(Resources::From(executor.capacity())));
    block.Add("Jobs scheduled", round.placed);
    AddResources(block, "Total resources scheduled", placed);
    block.Add("Jobs preempted", round.preempted);
    block.Add("Total resources preempted", Format(round.preempted_resources));
    for (const int side : {0, 1}) {
      const std::string label = side == 0 ? "Scheduled queues" : "Preempted queues";
      verbosity > 0 ? block.Nest(label, nested.at(side))
                    : block.Add(label, fmt::format("[{}]", fmt::join(names.at(side), " ")));
    }
    block.Add("Termination reason", is_latest && executor.has_cordon()
                                        ? "executor cordoned: " + executor.cordon().reason()
                                        : "no remaining candidate jobs");
    return block;
  }

  static Block ShortQueueBlock(const RoundStats& round, Block block = {}) {
    AddResources(block, "Scheduled resources",
                 {round.placed_by_urgency.begin(), round.placed_by_urgency.end()});
    block.Add("Preempted resources", Format(round.preempted_resources));
    return block;
  }

  // Allocated resources and waiting jobs are known only as they are now, so they appear only in the
  // block for the latest round.
  Block QueueBlock(const std::string& executor, const std::string& queue, const RoundStats& round,
                   bool is_latest) {
    Block block;
    block.Add("Time", GoTime(round.time));
    block.Add("Queue", queue);
    if (is_latest) {
      const auto& allocated = JobsOf(queue).allocated;
      AddResources(block, "Total allocated resources after scheduling",
                   allocated.contains(executor) ? allocated.at(executor) : ByUrgency());
    }
    block = ShortQueueBlock(round, std::move(block));
    block.Add("Number of jobs scheduled", round.placed);
    block.Add("Number of jobs preempted", round.preempted);
    if (is_latest)
      block.Add("Number of jobs that could not be scheduled",
                view_->state.queues.Find(queue)->queued);
    AddExample(block, "Scheduled jobs", round.first_placed, round.placed);
    AddExample(block, "Preempted jobs", round.first_preempted, round.preempted);
    if (is_latest && !JobsOf(queue).queued.empty())
      block.Nest("Unschedulable jobs", Unschedulable(executor, queue));
    return block;
  }

  void AddExample(Block& block, const std::string& label, JobId id, int64_t jobs) const {
    const Result<FoundJob> found =
        FindJob(ShortId(id, /*is_array=*/true), view_->state, server_.views().history());
    if (!found.ok()) return;
    block.Add(label,
              fmt::format("[{}]{}", Ulid(id, found->job.submission->time),
                          jobs > 1 ? fmt::format(" (and {} others not shown)", jobs - 1) : ""));
  }

  Block Unschedulable(const std::string& executor, const std::string& queue) {
    std::vector<SimilarJobs> groups;
    for (const auto& [key, group] : JobsOf(queue).queued) groups.push_back(group);
    std::ranges::sort(groups, [](const SimilarJobs& a, const SimilarJobs& b) {
      return std::pair(b.jobs, a.first->id()) < std::pair(a.jobs, b.first->id());
    });
    Block block;
    int64_t others = 0;
    for (size_t at = 0; at < groups.size(); ++at) {
      const auto& [job, count] = groups[at];
      if (at >= kMaxGroupsExplained) {
        others += count;
        continue;
      }
      block.Add(std::to_string(count),
                fmt::format("{} (e.g., {})", ExplainerOn(executor).Summarize(*job).text,
                            Ulid(job->id(), job->submission->time)));
    }
    if (others > 0) block.Add(std::to_string(others), "others, which their job reports explain");
    return block;
  }

  Block JobBlock(const v1::ExecutorStatus& executor, const Job& job) {
    const RunList& runs = job.runs();
    const auto run = std::find_if(runs.begin(), runs.end(), [&](const v1::Run& one) {
      return ExecutorOf(one.node()) == executor.name();
    });
    const bool waits = job.state == v1::JOB_STATE_QUEUED;
    Block block;
    if (!waits && run == runs.end()) return block;
    // The scheduler does not try waiting jobs one by one, so a waiting job's attempt is taken to be
    // the executor's latest round.
    const Time latest =
        ActivityOf(view_->scheduler, Scope::kExecutor, executor.name(), PoolsOf(executor))
            .active.time;
    block.Add("Time", GoTime(waits ? std::max(latest, job.submission->time)
                                   : FromMicros(run->lease_time_us())));
    block.Add("Job id", Ulid(job.id(), job.submission->time));
    block.Add("Number of nodes in cluster", executor.known_nodes());
    block.Add("UnschedulableReason",
              waits ? ExplainerOn(executor.name()).Summarize(job).text : "none");
    block.Add("Node", waits ? "none" : NodeNameOf(run->node()));
    Block excluded;
    if (waits) {
      for (const v1::Reason& reason : ExplainerOn(executor.name()).Exclusions(job))
        excluded.Add(std::to_string(reason.nodes()), DescribeExclusion(reason));
    }
    block.Nest("Excluded nodes", excluded);
    return block;
  }

  Server& server_;
  std::shared_ptr<const View> view_;
  std::map<std::string, Jobs> jobs_;
  bool has_counted_ = false;
  std::optional<Explainer> explainer_;
};

template <class Report>
Result<Report> Wrap(const Result<std::string>& text) {
  RETURN_IF_ERROR(text.status());
  Report report;
  report.set_report(*text);
  return report;
}

Result<schedulerobjects::SchedulingReport> GetSchedulingReport(
    Server& server, const Caller& caller,
    const schedulerobjects::SchedulingReportRequest& request) {
  constexpr auto kWrap = Wrap<schedulerobjects::SchedulingReport>;
  if (request.has_most_recent_for_job())
    return kWrap(Reporter(server).OfJob(caller, request.most_recent_for_job().job_id()));
  if (request.has_most_recent_for_queue())
    return kWrap(Reporter(server).OfQueue(request.most_recent_for_queue().queue_name()));
  return kWrap(Reporter(server).OfScheduler(request.verbosity()));
}

Result<schedulerobjects::QueueReport> GetQueueReport(
    Server& server, const schedulerobjects::QueueReportRequest& request) {
  return Wrap<schedulerobjects::QueueReport>(Reporter(server).OfQueue(request.queue_name()));
}

Result<schedulerobjects::JobReport> GetJobReport(
    Server& server, const Caller& caller, const schedulerobjects::JobReportRequest& request) {
  return Wrap<schedulerobjects::JobReport>(Reporter(server).OfJob(caller, request.job_id()));
}

}  // namespace

void AddReports(Server& server, Services& services) {
  Service service(server, services, "schedulerobjects.SchedulerReporting");
  service.Query("GetSchedulingReport", GetSchedulingReport);
  service.Query("GetQueueReport", GetQueueReport);
  service.Query("GetJobReport", GetJobReport);
  service.Allow(Right::kUse, {"GetSchedulingReport", "GetQueueReport", "GetJobReport"});
}

}  // namespace berth::armada
