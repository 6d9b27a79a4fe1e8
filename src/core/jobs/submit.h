// Submission, in two steps: the costly checks on any thread, then the decision in the core.
// An error about one job starts with "jobs[N]: ".
#pragma once

#include <map>
#include <string>
#include <vector>

#include "berth/v1/api.pb.h"
#include "core/recorder.h"
#include "core/workflow/dependencies.h"
#include "model/policy.h"

namespace berth {

inline constexpr Duration kKeyLifetime = std::chrono::hours(7 * 24);

// Where a front end's clients expect other behaviour than berth's own.
struct SubmitManner {
  // A key that is known gives its first job whatever the spec, and one request may use a new key
  // for several jobs.
  bool loose_keys = false;
  // A job that could never start, or that its gang cannot take, is accepted and ends as rejected.
  // Every gang needs an id.
  bool rejects = false;
  // Its clients know an array only by the ULID of its first member, so as a target that means all.
  bool ulids_name_arrays = false;
  // The jobs are for FrontEnds::Accept, so they have room, which may be reserved, or on a front
  // end's own node.
  bool from_grant = false;
  // The job repeats one that has ended, and may say so.
  bool is_retry = false;
  // A grace period above the server's ceiling is shortened, and not refused. So are those of
  // retries and of jobs from grants.
  bool shortens_grace = false;
};

struct SubmitCommand {
  // The scoped key of an entry that has one.
  std::string KeyOf(const stored::Submitted::Entry& entry) const;

  std::string owner;
  stored::Submitted jobs;  // Not yet numbered, and without the defaults of their queues.
  bool dry_run = false;
  bool by_administrator = false;  // See CheckHoldings.
  SubmitManner manner;

  // Filled by the caller: the keys that history knows, and a row that it had reached before then.
  std::map<std::string, KeyUse> known_keys;
  uint64_t keys_checked_through = 0;
  Precedents precedents;
};

// Validates the request, and finds what its jobs have in common. Needs no state.
Result<SubmitCommand> PrepareSubmit(const v1::SubmitRequest& request, const std::string& owner,
                                    SubmitManner manner = {});

// Fills in what the template's queue and the policy decide.
Status Complete(const State& state, const Policy& policy, stored::Template& shared);

struct Admitted {
  JobId first;  // Its number is 0 for a new job in a dry run.
  Time time;
  int64_t count = 1;
  bool is_array = false;
  bool duplicate = false;
};

// Accepts every job or none. kAborted: keys have left memory since history was asked; ask it again
// and repeat the command.
Result<std::vector<Admitted>> SubmitJobs(Recorder& recorder, const Policy& policy,
                                         SubmitCommand command);

}  // namespace berth
