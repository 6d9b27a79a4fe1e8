#include "core/jobs/updates.h"

#include "core/admin/queues.h"
#include "core/jobs/admission_check.h"
#include "core/jobs/user_limits.h"
#include "core/workflow/begin_time.h"
#include "model/validation/queue_rules.h"
#include "model/validation/spec.h"

namespace berth {
namespace {

Status ValidateUpdate(const v1::JobUpdate& update, Time now) {
  if (update.ByteSizeLong() == 0) return Invalid("update: say what to change");
  if (update.has_cpu_millis() && update.cpu_millis() == 0)
    return Invalid("a job needs more than 0 CPUs");
  RETURN_IF_ERROR(CheckBeginTime(update.begin_time_us(), now));
  // The same rules as for a new job.
  v1::JobSpec spec;
  spec.add_main()->add_command("true");
  spec.set_time_limit_ms(update.time_limit_ms());
  spec.mutable_resources()->set_cpu_millis(update.cpu_millis());
  spec.mutable_resources()->set_memory_bytes(update.memory_bytes());
  spec.mutable_resources()->set_gpu_millis(update.gpu_millis());
  return ValidateSpec(spec);
}

Status Refuse(const Job& job, std::string_view why) {
  return Error(Code::kFailedPrecondition, "job {} {}",
               ShortId(job.id(), job.submission->is_array()), why);
}

Status CheckExtension(const State& state, const Job& job, const v1::JobUpdate& update) {
  const v1::NodeSpec& node = state.nodes.Find(job.progress().node_id())->spec();
  if (node.has_kubernetes() || !node.launched_by().empty())
    return Refuse(job, "runs on a node that cannot extend a time limit");
  const int64_t limit = Millis(job.needs().time_limit);
  if (update.time_limit_ms() != 0 && (limit == 0 || update.time_limit_ms() < limit))
    return Refuse(job, "is running, so its time limit can only be extended");
  return Ok();
}

// Checks the update for a queued job. Returns it together with any memory or time limit that the
// maxima of the job's queue impose.
Result<v1::JobUpdate> CheckQueued(const State& state, AdmissionCheck& admission, const Job& job,
                                  v1::JobUpdate update) {
  stored::Template shared = job.shared().Parse();
  const v1::JobSpec& spec = shared.spec();
  if (update.has_queue() && (spec.has_payload() || !spec.gang().id().empty()))
    return Refuse(job, "is known to its client by its queue, and cannot move");
  stored::Updated updated;
  *updated.mutable_update() = update;
  ApplyUpdate(updated, shared);
  const v1::JobSpec asked = spec;
  ASSIGN_OR_RETURN(const Queue* queue, FindQueue(state, spec.queue()));
  v1::Queue maxima;
  maxima.set_name(queue->name());
  *maxima.mutable_maxima() = queue->settings->maxima();
  RETURN_IF_ERROR(ApplyQueue(maxima, shared));
  if (spec.time_limit_ms() != asked.time_limit_ms()) update.set_time_limit_ms(spec.time_limit_ms());
  if (spec.resources().memory_bytes() != asked.resources().memory_bytes())
    update.set_memory_bytes(spec.resources().memory_bytes());
  if (!spec.has_gang()) {
    RETURN_IF_ERROR(admission.CheckJob(shared));
    return update;
  }
  const auto needs = std::make_shared<const Requirements>(Requirements::Of(shared));
  Shape shape = Shape::Of(spec.gang());
  state.ForEachMember(*state.gangs.Find(job.GangKey()), [&](const Job& member) {
    shape.Add(member.id().number == job.id().number ? needs : member.shared().needs, member.count);
  });
  RETURN_IF_ERROR(admission.Check(spec.queue(), shape));
  return update;
}

}  // namespace

Result<int64_t> UpdateJobs(Recorder& recorder, Agents& agents, const Policy& policy,
                           const UpdateCommand& command) {
  const State& state = recorder.state();
  const v1::JobUpdate& update = command.update;
  RETURN_IF_ERROR(ValidateUpdate(update, recorder.time()));
  std::vector<Job> jobs;
  state.ScanMembers(command.number, command.index.value_or(0), command.index.value_or(UINT32_MAX),
                    [&](const Job& job) {
                      if (!HasEnded(job.state)) jobs.push_back(job);
                      return true;
                    });
  if (jobs.empty()) return Error(Code::kFailedPrecondition, "the job has ended");
  const Job& first = jobs.front();
  const bool in_gang = first.shared().gang != nullptr;
  if (in_gang && command.index) return Refuse(first, "is of a gang, which changes as a whole");
  if (update.has_at_once() && (in_gang || command.index || !first.submission->is_array()))
    return Invalid("only a whole array can have a cap");

  // The part of the update that applies to every running job.
  v1::JobUpdate for_runs;
  if (update.has_at_once()) for_runs.set_at_once(update.at_once());
  const bool needs_queued = update.has_cpu_millis() || update.has_memory_bytes() ||
                            update.has_gpu_millis() || update.has_queue() ||
                            update.has_begin_time_us();
  const auto is_queued = [](const Job& job) { return job.state == v1::JOB_STATE_QUEUED; };
  const bool waits =
      in_gang ? std::ranges::all_of(jobs, is_queued) : std::ranges::any_of(jobs, is_queued);
  if (needs_queued && !waits) return Refuse(first, "is running, so it can only be given more time");

  AdmissionCheck admission(state, policy);
  absl::flat_hash_map<const Template*, v1::JobUpdate> checked;
  std::vector<std::pair<Job, v1::JobUpdate>> changes;
  for (const Job& job : jobs) {
    v1::JobUpdate own = for_runs;
    if (is_queued(job)) {
      if (!checked.contains(&job.shared())) {
        ASSIGN_OR_RETURN(checked[&job.shared()], CheckQueued(state, admission, job, update));
      }
      own = checked[&job.shared()];
    } else if (update.has_time_limit_ms()) {
      const Status extends = command.by_administrator
                                 ? CheckExtension(state, job, update)
                                 : Error(Code::kPermissionDenied,
                                         "only an administrator can give a running job more time");
      if (extends.ok()) own.set_time_limit_ms(update.time_limit_ms());
      if (!waits) RETURN_IF_ERROR(extends);
    }
    if (own.ByteSizeLong() > 0) changes.emplace_back(job, std::move(own));
  }

  // Each changed record gets its own copy of the command, and may be split off from the members
  // around it. Both take memory.
  JobFootprint::Amount more{.bytes = std::ssize(first.shared().content)};
  for (const auto& [job, own] : changes) {
    more.bytes += std::ssize(job.submission->command);
    if (state.FindJob(job.id())->count > job.count) ++more.jobs;
  }
  RETURN_IF_ERROR(CheckFootprint(recorder.model(), policy, first.shared().owner, more,
                                 command.by_administrator));

  int64_t updated = 0;
  for (const auto& [job, own] : changes) {
    recorder.Change(job, job.state, command.author, [&own = own](stored::JobEvent& event) {
      *event.mutable_updated()->mutable_update() = own;
    });
    if (const Job& now = *state.jobs.Find(job.id()); now.progress().extended()) agents.Extend(now);
    updated += job.count;
  }
  return updated;
}

}  // namespace berth
