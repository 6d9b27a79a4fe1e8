#include "sim/simulator.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <random>
#include <set>

#include "core/core.h"
#include "model/agent_protocol.h"
#include "model/validation/spec.h"
#include "model/window_rules.h"
#include "scheduler/explain/explainer.h"
#include "sim/announcements.h"
#include "sim/layout_meter.h"
#include "sim/sampler.h"

namespace berth::sim {
namespace {

using JobState = JobOutcome::State;

constexpr ConnectionId kConnection = 1;
constexpr int kSlice = 4096;
// The wall-clock time at which the virtual clock starts. The core would read 0 as "unknown".
constexpr Duration kEpoch = std::chrono::hours(24);
constexpr Duration kHorizon = std::chrono::milliseconds(100 * limits::kDurationMs);

// Lifts the limit on preemptions, so that every job finishes however often it is preempted.
// Without an administrator no owner is a guest, so no limit for one user applies either.
Policy WithoutServerLimits(Policy policy) {
  policy.administrator.clear();
  policy.max_preemptions = INT32_MAX;
  return policy;
}

uint32_t MembersIn(const JobBatch& batch) { return std::max(batch.spec->gang().size(), 1U); }

struct Event {
  // Events with the same time are handled in this order.
  enum class Kind : uint8_t { kEnd, kAnnounce, kBatch, kResubmit, kRelease };

  auto operator<=>(const Event&) const = default;

  Duration time;
  Kind kind;
  size_t subject;  // The index of a batch for kBatch, of a reservation for kAnnounce, or of a job.
  uint32_t run = 0;  // For kEnd, the job's preemptions when the run started. Tells a stale end.
};

class Simulation {
 public:
  // With `fill_mode`, a job that cannot start when it is submitted is refused, and no job ends.
  Simulation(const Workload& workload, bool fill_mode, const Progress& progress)
      : workload_(workload),
        fill_mode_(fill_mode),
        progress_(progress),
        random_(workload.seed),
        core_(Model(), Presence(), WithoutServerLimits(workload.policy), Clock()),
        announcements_(Time(kEpoch), workload.ignores_reservations),
        batches_(workload.batches.size()),
        layouts_(workload.counted_levels) {}

  Result<Outcome> Run(std::optional<Duration> until) && {
    RETURN_IF_ERROR(SetUpCluster());
    RETURN_IF_ERROR(SetUpBatches());
    for (size_t at = 0; at < workload_.reservations.size(); ++at)
      events_.push({workload_.reservations[at].announce, Event::Kind::kAnnounce, at});
    now_ = outcome_.start = events_.empty() ? Duration() : events_.top().time;
    const Duration last = now_ + until.value_or(kHorizon);
    Sampler sampler(outcome_);
    while (const auto next = NextMoment()) {
      PassTime(std::min(*next, last), sampler);
      if (*next > last) break;
      while (!events_.empty() && events_.top().time == now_) {
        const Event event = events_.top();
        events_.pop();
        RETURN_IF_ERROR(Handle(event));
      }
      ScheduleUntilIdle();
      if (fill_mode_) RefuseWaiting();
      AskForEstimates();
      progress_(done_, static_cast<int64_t>(outcome_.jobs.size()));
    }
    outcome_.end = now_;
    outcome_.levels = layouts_.totals();
    outcome_.reservations = announcements_.Figures();
    if (!first_refusal_.empty()) {
      outcome_.warnings.push_back(
          fmt::format("refused {}; the first: {}", Plural(refused_, "job"), first_refusal_));
    }
    return std::move(outcome_);
  }

 private:
  struct BatchState {
    size_t first_job = 0;
    int64_t unfinished = 0;
    size_t awaited = 0;
    std::vector<size_t> followers;
    std::optional<size_t> last_firing;  // In the first batch of a schedule.
  };
  // A submitted job's id in the core, and how long it runs.
  struct SubmittedJob {
    JobId id;
    Duration run_time{};
  };

  Now Clock() const { return {Time(kEpoch + now_), SteadyTime(now_)}; }

  // Jobs without a time limit start before a reservation only if the core can queue them again. And
  // a job with a begin time must not wait for that again.
  bool CoreRequeues(const JobBatch& batch) const {
    return !workload_.reservations.empty() || batch.spec->begin_after_ms() > 0;
  }

  Duration Draw(const Distribution& distribution) {
    if (distribution.tail_mean == Duration()) return distribution.minimum;
    // std::exponential_distribution is avoided, because its results differ between standard
    // libraries.
    const double uniform = std::ldexp(static_cast<double>((random_() >> 11) + 1), -53);
    return distribution.minimum +
           std::chrono::duration_cast<Duration>(distribution.tail_mean * -std::log(uniform));
  }

  Status SetUpCluster() {
    agent::Hello hello;
    hello.set_agent_id("simulator");
    hello.set_journal_id("simulator");
    hello.mutable_nodes()->Add(workload_.nodes.begin(), workload_.nodes.end());
    core_.agents().Connect(kConnection, hello);
    RETURN_IF_ERROR(core_.TakeBatchWithoutView().effects.at(kConnection).close);
    outcome_.capacity = core_.state().known_capacity;

    std::set<std::string> names;
    for (const v1::Queue& queue : workload_.queues) {
      v1::UpdateQueueRequest change;
      change.set_name(queue.name());
      change.set_weight(queue.weight());
      const bool exists = core_.state().queues.Find(queue.name()) != nullptr;
      RETURN_IF_ERROR(
          (exists ? core_.UpdateQueue(change, "") : core_.CreateQueue(queue, "")).status());
    }
    for (const QueueSetting& setting : workload_.queue_settings)
      RETURN_IF_ERROR(Within(setting.where, core_.UpdateQueue(setting.change, "").status()));
    for (const JobBatch& batch : workload_.batches) names.insert(batch.spec->queue());
    outcome_.queues.assign(names.begin(), names.end());
    return Ok();
  }

  Status SetUpBatches() {
    for (size_t at = 0; at < batches_.size(); ++at) {
      const JobBatch& batch = workload_.batches[at];
      if (const std::string& name = batch.spec->priority_class(); !name.empty()) {
        RETURN_IF_ERROR(Within(batch.where, workload_.policy.CheckClass(name)));
      }
      batches_[at].first_job = outcome_.jobs.size();
      batches_[at].unfinished = batch.count;
      batches_[at].awaited = batch.after.size();
      for (const size_t before : batch.after) batches_[before].followers.push_back(at);
      if (batch.after.empty()) events_.push({batch.submit_time, Event::Kind::kBatch, at});
      for (uint32_t index = 0; index < batch.count; ++index)
        outcome_.jobs.push_back({static_cast<uint32_t>(at), index});
    }
    submitted_.resize(outcome_.jobs.size());
    return Ok();
  }

  std::optional<Duration> NextMoment() {
    const auto is_stale = [&](const Event& event) {
      return event.kind == Event::Kind::kEnd &&
             outcome_.jobs[event.subject].preemptions != event.run;
    };
    while (!events_.empty() && is_stale(events_.top())) events_.pop();
    std::optional<Duration> next;
    if (!events_.empty()) next = events_.top().time;
    if (const auto deadline = core_.NextDeadline();
        deadline && done_ < static_cast<int64_t>(submitted_.size())) {
      next = std::min(next.value_or(kHorizon), std::max(deadline->time_since_epoch(), now_));
    }
    return next;
  }

  void PassTime(Duration time, Sampler& sampler) {
    if (sampler.IsDueBefore(time)) sampler.SampleUntil(time, *core_.TakeBatch().view);
    announcements_.OnTimePassing(core_.state(), now_, time);
    const double seconds = Seconds(time - std::exchange(now_, time));
    outcome_.usage.cpu += seconds * static_cast<double>(outcome_.allocated.cpu_millis);
    outcome_.usage.memory += seconds * static_cast<double>(outcome_.allocated.memory_bytes);
    outcome_.usage.gpu += seconds * static_cast<double>(outcome_.allocated.gpu_millis);
    core_.SetTime(Clock());
  }

  Status Handle(const Event& event) {
    if (event.kind == Event::Kind::kAnnounce)
      return announcements_.Announce(core_, workload_.reservations[event.subject]);
    if (event.kind == Event::Kind::kBatch) return SubmitBatch(event.subject);
    if (event.kind == Event::Kind::kRelease) {
      const JobRange members{submitted_[event.subject].id.number, 0, limits::kArraySize};
      core_.Release({&members, 1}, {"simulator", true});
      return Ok();
    }
    if (event.kind == Event::Kind::kResubmit) return Submit(event.subject, 1);
    JobOutcome& job = outcome_.jobs[event.subject];
    if (job.preemptions != event.run) return Ok();
    const JobId first = submitted_[event.subject].id;
    for (uint32_t member = 0; member < MembersIn(workload_.batches[job.batch]); ++member) {
      ReportEnd({first.number, first.index + member}, v1::CAUSE_EXITED);
    }
    job.state = JobState::kSucceeded;
    job.ended = now_;
    ++done_;
    if (--batches_[job.batch].unfinished == 0) ReleaseFollowers(job.batch);
    return Ok();
  }

  void ReleaseFollowers(size_t batch) {
    for (const size_t at : batches_[batch].followers) {
      const JobBatch& follower = workload_.batches[at];
      if (--batches_[at].awaited > 0) continue;
      events_.push(
          {std::max(now_ + follower.delay, follower.submit_time), Event::Kind::kBatch, at});
    }
  }

  Status SubmitBatch(size_t at) {
    const JobBatch& batch = workload_.batches[at];
    const size_t first = batches_[at].first_job;
    for (size_t job = first; job < first + batch.count; ++job) {
      outcome_.jobs[job].submitted = now_;
      if (workload_.asks_for_estimates) just_submitted_.push_back(job);
      submitted_[job].run_time =
          std::min(Draw(workload_.start_delay) + Draw(batch.run_time), batch.longest_run);
    }
    if (batch.schedule) {
      std::optional<size_t>& last = batches_[*batch.schedule].last_firing;
      if (last && batches_[*last].unfinished > 0) {
        Refuse(first, batch.count, "it was skipped, because the last firing had not ended");
        return Ok();
      }
      last = at;
    }
    if (batch.count == 0) ReleaseFollowers(at);
    const int64_t each = batch.spec->has_gang() ? 1 : batch.count;
    for (int64_t offset = 0; offset < batch.count; offset += each)
      RETURN_IF_ERROR(Submit(first + offset, each));
    return Ok();
  }

  // Submits `count` jobs from index `first` on, as an array if there are several.
  Status Submit(size_t first, int64_t count) {
    const JobBatch& batch = workload_.batches[outcome_.jobs[first].batch];
    const auto [prepared, is_new] = commands_.try_emplace(std::pair(batch.spec.get(), batch.owner));
    if (is_new) {
      v1::SubmitRequest request;
      v1::JobSpec& spec = *request.add_jobs() = *batch.spec;
      if (CoreRequeues(batch)) spec.clear_preemption_is_final();
      if (workload_.ignores_reservations && spec.has_constraints())
        spec.mutable_constraints()->clear_reservation();
      const Result<SubmitCommand> command = PrepareSubmit(request, batch.owner);
      RETURN_IF_ERROR(Within(batch.where, command.status()));
      prepared->second = *command;
    }
    const Status allowed =
        CheckReservationAdmits(core_.state(), batch.spec->constraints().reservation(),
                               {batch.owner, batch.groups, batch.spec->queue()});
    if (!allowed.ok()) {
      Refuse(first, count, MessageOf(allowed));
      return Ok();
    }
    SubmitCommand command = prepared->second;
    if (count > 1)
      command.jobs.mutable_entries(0)->mutable_particulars()->add_array()->set_last(count - 1);
    const auto admitted = core_.Submit(std::move(command));
    if (!admitted.ok()) {
      const std::optional<JobAtFault> fault = FindJobAtFault(admitted.status());
      Refuse(first, count, fault ? fault->problem : std::string(MessageOf(admitted.status())));
      return Ok();
    }
    for (uint32_t index = 0; index < count; ++index) {
      outcome_.jobs[first + index].state = JobState::kQueued;
      submitted_[first + index].id = {admitted->front().first.number, index};
    }
    first_jobs_.push_back(first);
    if (batch.hold > Duration()) {
      events_.push({std::max(now_, outcome_.jobs[first].submitted + batch.hold),
                    Event::Kind::kRelease, first});
    }
    return Ok();
  }

  void Refuse(size_t first, int64_t count, std::string_view why) {
    for (size_t job = first; job < first + count; ++job)
      outcome_.jobs[job].state = JobState::kRefused;
    done_ += count;
    refused_ += count;
    if (first_refusal_.empty() && count > 0)
      first_refusal_ =
          fmt::format("{}: {}", workload_.batches[outcome_.jobs[first].batch].where, why);
  }

  // The job's index in `outcome_.jobs`. A gang has one entry there, so for each member but the
  // first this returns nullopt.
  std::optional<size_t> JobOf(JobId id) const {
    const size_t first = first_jobs_[id.number - 1];
    const bool in_gang = workload_.batches[outcome_.jobs[first].batch].spec->has_gang();
    return in_gang && id.index > 0 ? std::nullopt : std::optional(first + id.index);
  }

  void ReportEnd(JobId id, v1::Cause cause) {
    const Job& job = *core_.state().jobs.Find(id);
    outcome_.allocated.Add(job.Allocation(), -1);
    if (cause == v1::CAUSE_STOPPED) {
      const Duration ran = Clock().wall - FromMicros(job.LiveRun()->lease_time_us());
      const double lost = Seconds(ran) * static_cast<double>(job.Amounts().cpu_millis) / 1000;
      outcome_.preempted_cpu_seconds += lost;
      announcements_.OnStopped(job, lost);
    }
    report_.mutable_id()->set_number(id.number);
    report_.mutable_id()->set_index(id.index);
    report_.mutable_id()->set_run(job.LiveRun()->number());
    report_.mutable_end()->set_cause(cause);
    report_.mutable_end()->set_exit_code(0);
    core_.agents().Report(kConnection, report_);
  }

  void Start(const Job& launch) {
    outcome_.allocated.Add(launch.Allocation());
    layouts_.NoteStart(core_.state(), launch);
    const auto at = JobOf(launch.id());
    if (!at) return;
    JobOutcome& job = outcome_.jobs[*at];
    job.state = JobState::kRunning;
    job.started = now_;
    job.node = launch.progress().node_id();
    if (fill_mode_) ++done_;
    if (!fill_mode_)
      events_.push({now_ + submitted_[*at].run_time, Event::Kind::kEnd, *at, job.preemptions});
  }

  void Stop(JobId id) {
    ReportEnd(id, v1::CAUSE_STOPPED);
    const auto at = JobOf(id);
    if (!at) return;
    ++outcome_.jobs[*at].preemptions;
    outcome_.jobs[*at].state = fill_mode_ ? JobState::kRefused : JobState::kQueued;
    if (!fill_mode_ && !CoreRequeues(workload_.batches[outcome_.jobs[*at].batch]))
      events_.push({now_ + Draw(workload_.resubmit_delay), Event::Kind::kResubmit, *at});
  }

  // Lets the core schedule until it has nothing more to do. A run that it stops ends at once, with
  // no grace period.
  void ScheduleUntilIdle() {
    for (bool more = true; more;) {
      more = core_.Advance(kSlice);
      const CommitBatch batch = core_.TakeBatchWithoutView();
      core_.Retire(core_.state().sequence);
      for (const auto& [connection, dispatch] : batch.effects) {
        for (const Job& launch : dispatch.launches) Start(launch);
        for (const agent::Stop& stop : dispatch.orders.stops()) Stop(FromMessage(stop.id()).job);
        more = more || !dispatch.orders.stops().empty();
      }
    }
  }

  // An estimate without a range, or without an upper bound, counts as a range of no width.
  void AskForEstimates() {
    std::erase_if(just_submitted_,
                  [&](size_t job) { return outcome_.jobs[job].state != JobState::kQueued; });
    if (just_submitted_.empty()) return;
    const std::shared_ptr<const View> view = core_.TakeBatch().view;
    Explainer explainer(*view);
    for (const size_t job : std::exchange(just_submitted_, {})) {
      const JobId id = submitted_[job].id;
      const Job* record = view->state.FindJob(id);
      if (record == nullptr || record->state != v1::JOB_STATE_QUEUED) continue;
      const StartEstimate estimate =
          explainer.Estimate(record->Narrowed(JobRange::Of(id)), Clock().wall)
              .value_or(StartEstimate{Clock().wall});
      const bool has_range = estimate.latest != Time();
      outcome_.estimates.push_back({job,
                                    (has_range ? estimate.earliest : estimate.time) - Time(kEpoch),
                                    (has_range ? estimate.latest : estimate.time) - Time(kEpoch)});
    }
  }

  void RefuseWaiting() {
    if (first_jobs_.empty() || outcome_.jobs[first_jobs_.back()].state != JobState::kQueued) return;
    const JobRange job = JobRange::Of(submitted_[first_jobs_.back()].id);
    core_.Cancel({&job, 1}, "simulator", "");
    outcome_.jobs[first_jobs_.back()].state = JobState::kRefused;
    ++done_;
  }

  const Workload& workload_;
  bool fill_mode_;
  const Progress& progress_;
  std::mt19937_64 random_;
  Duration now_{};
  Core core_;
  Announcements announcements_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::vector<BatchState> batches_;
  LayoutMeter layouts_;
  std::vector<SubmittedJob> submitted_;  // Parallel to `outcome_.jobs`.
  // Each submission's first job, at the submission's number minus 1.
  std::vector<size_t> first_jobs_;
  // By spec and owner.
  absl::flat_hash_map<std::pair<const v1::JobSpec*, std::string>, SubmitCommand> commands_;
  std::vector<size_t> just_submitted_;
  agent::Report report_;  // Reused, to avoid allocating for every report.
  int64_t done_ = 0;
  int64_t refused_ = 0;
  std::string first_refusal_;
  Outcome outcome_;
};

}  // namespace

Result<Outcome> Simulate(const Workload& workload, std::optional<Duration> until,
                         const Progress& progress) {
  return Simulation(workload, /*fill_mode=*/false, progress).Run(until);
}

Result<Outcome> Fill(Workload& workload, double demand, const Progress& progress) {
  if (!workload.reservations.empty())
    return Invalid("{}: --fill has no timeline, so it takes no reservations",
                   workload.reservations.front().where);
  std::vector<const JobBatch*> jobs;
  for (const JobBatch& batch : workload.batches) jobs.insert(jobs.end(), batch.count, &batch);
  const bool by_gpus = std::ranges::any_of(
      jobs, [](const JobBatch* job) { return job->spec->resources().gpu_millis() > 0; });
  const auto amount = [&](const v1::Resources& resources) {
    return static_cast<double>(by_gpus ? resources.gpu_millis() : resources.cpu_millis());
  };
  double wanted = 0;
  for (const v1::NodeSpec& node : workload.nodes) wanted += demand * amount(node.capacity());

  std::mt19937_64 random(workload.seed);
  for (size_t left = jobs.size(); left > 1; --left)
    std::swap(jobs[left - 1], jobs[random() % left]);
  std::vector<JobBatch> arrivals;
  while (wanted > 0 && !jobs.empty()) {
    if (arrivals.size() == kMaxJobs)
      return Invalid("that takes more than the limit of {} jobs", kMaxJobs);
    const JobBatch& job =
        *jobs[arrivals.size() < jobs.size() ? arrivals.size() : random() % jobs.size()];
    wanted -= MembersIn(job) * amount(job.spec->resources());
    arrivals.push_back({.name = job.name,
                        .where = job.where,
                        .spec = job.spec,
                        .owner = job.owner,
                        .submit_time = std::chrono::seconds(arrivals.size())});
  }
  workload.batches = std::move(arrivals);
  return Simulation(workload, /*fill_mode=*/true, progress).Run(std::nullopt);
}

}  // namespace berth::sim
