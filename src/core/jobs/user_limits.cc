#include "core/jobs/user_limits.h"

#include <algorithm>

#include "base/quantity.h"

namespace berth {
namespace {

int64_t MaxJobsPerUser(const Policy& policy) {
  return policy.max_user_jobs > 0 ? policy.max_user_jobs
                                  : std::max<int64_t>(policy.max_jobs / 4, 1);
}

Status RefuseForServer(const Policy& policy, int64_t held, int64_t more) {
  return Error(Code::kResourceExhausted,
               "the server holds {}, and {} more would pass its limit of {}, which its "
               "administrator sets with 'serve --max-jobs'; try again when some have ended",
               Plural(held, "job"), more, policy.max_jobs);
}

}  // namespace

Status CheckFootprint(const Model& model, const Policy& policy, const std::string& owner,
                      JobFootprint::Amount more, bool by_administrator) {
  if (policy.administrator.empty()) return Ok();
  const JobFootprint::Amount held = model.footprint().Of(owner);
  if (by_administrator || !policy.IsGuest(owner)) {
    if (more.jobs == 0 || held.jobs + more.jobs <= policy.max_jobs) return Ok();
    return RefuseForServer(policy, held.jobs, more.jobs);
  }

  if (held.bytes + more.bytes > policy.max_user_bytes) {
    return Error(Code::kResourceExhausted,
                 "the server holds {} of scripts, arguments and variables for {}, and {} more "
                 "would pass the limit of {} for one user, which its administrator sets with "
                 "'serve --max-user-bytes'; wait for some jobs to end, cancel some, or keep large "
                 "data in files",
                 FormatBytes(held.bytes), owner, FormatBytes(more.bytes),
                 FormatBytes(policy.max_user_bytes));
  }
  if (more.jobs == 0) return Ok();
  const int64_t most = MaxJobsPerUser(policy);
  if (held.jobs + more.jobs > most) {
    return Error(Code::kResourceExhausted,
                 "the server holds {} for {}, and {} more would pass the limit of {} for one user, "
                 "which its administrator sets with 'serve --max-user-jobs'; wait for some to "
                 "end, cancel some, or use an array, whose waiting members count as one",
                 Plural(held.jobs, "job"), owner, more.jobs, most);
  }
  const auto all = static_cast<int64_t>(model.state().jobs.size());
  if (all + more.jobs <= policy.max_jobs) return Ok();
  // Splitting arrays can take an owner beyond the limit for one user. That excess must not count
  // against the other users.
  if (all + more.jobs - model.footprint().JobsBeyond(most) <= policy.max_jobs) return Ok();
  return RefuseForServer(policy, all, more.jobs);
}

Status CheckMaySplit(const Model& model, const Policy& policy, std::span<const JobRange> ranges) {
  const int64_t most = MaxJobsPerUser(policy);
  for (const JobRange& range : ranges) {
    const Job* job = model.state().FindJob(range.first());
    if (job == nullptr || job->count <= range.count) continue;
    const std::string& owner = job->shared().owner;
    const int64_t held = model.footprint().Of(owner).jobs;
    if (!policy.IsGuest(owner) || held / 2 <= most) continue;
    return Error(Code::kResourceExhausted,
                 "changing only some members of job {} would add to the {} of {}, which are over "
                 "twice the limit that the server's administrator sets with 'serve "
                 "--max-user-jobs'; name the whole array",
                 range.number, Plural(held, "job"), owner);
  }
  return Ok();
}

Status LimitGrace(const Policy& policy, bool shortens, v1::JobSpec& spec) {
  const Duration grace = std::chrono::milliseconds(spec.grace_ms());
  if (grace <= policy.max_grace) return Ok();
  if (!shortens) {
    return Invalid(
        "grace: {} is above the limit of {}, which the server's administrator sets with 'serve "
        "--max-grace'; ask for less, or use --signal to be warned before the time limit",
        FormatDuration(grace), FormatDuration(policy.max_grace));
  }
  spec.set_grace_ms(Millis(policy.max_grace));
  return Ok();
}

}  // namespace berth
