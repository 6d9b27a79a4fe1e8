// The dependencies of new jobs. From then on they are the business of Holds.

#pragma once

#include <absl/container/flat_hash_set.h>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/recorder.h"
#include "model/jobs/arrays.h"

namespace berth {

// Members of a target that have settled without success.
struct UnmetTarget {
  // Nothing for any other job.
  static std::optional<UnmetTarget> Of(const Job& job);

  JobRange members;
  // They were never needed. That releases no job which waits for a failure, and holds up none which
  // waits for their job set. A job that waits for their own success is not needed either.
  bool unneeded = false;
};

// What a view and history know of the targets of a command. Jobs that have settled since that view
// must still be in memory when the command runs.
struct Precedents {
  struct OfJob {
    IndexRanges array;
    // All that matter: for a dependency on the whole, one that was needed is enough.
    std::vector<UnmetTarget> failures;
  };

  // For a retry, whose own look at the past ended with this row: `ignores_past_failures` does not
  // cover what has failed since. Those jobs must be in memory too.
  std::optional<uint64_t> judged_through;
  std::map<uint64_t, OfJob> jobs;
  // By key. Only those that have had jobs.
  std::map<std::string, stored::AwaitedSet> sets;
};

// Checks the dependencies of the new jobs of one command against what exists.
class Linker {
 public:
  // `numbers` has the number of each entry, which for a repeat is an old one. The ids in `jobs`
  // must be short ones, of jobs that existed before. All must outlive it.
  Linker(const State& state, const Precedents& precedents, stored::Submitted& jobs,
         std::vector<uint64_t> numbers);

  // For each new entry, in order. It turns positions into ids, and notes the job sets to await.
  Status Link(int position);
  // Once the jobs have been submitted: cancels those that wait for what can no longer happen.
  void CancelHopeless(Recorder& recorder) const;

 private:
  Status Check(const Dependency& dependency, const stored::Template& shared,
               const IndexRanges& array);
  Status AwaitSet(const Dependency& dependency);
  // Whether the targets, or what they wait for, are members of this gang.
  bool LeadsTo(const std::string& gang, const std::vector<Dependency>& targets) const;
  // Null if there is no such job.
  const IndexRanges* ArrayOfTarget(uint64_t number) const;
  // Those that were needed come first.
  const std::vector<UnmetTarget>& AllFailures(uint64_t number) const;
  std::vector<UnmetTarget> FailuresSince(uint64_t sequence, const Dependency& dependency,
                                         uint64_t number) const;
  // Those that count for this dependency of job `number`.
  std::vector<UnmetTarget> FailuresOf(const Dependency& dependency, uint64_t number) const;

  const State& state_;
  const Precedents& precedents_;
  stored::Submitted& jobs_;
  uint64_t first_number_;
  std::vector<uint64_t> numbers_;
  std::vector<int> new_positions_;
  int passed_ = 0;
  absl::flat_hash_set<std::string> sets_so_far_;  // Of the entries before `passed_`.
  absl::flat_hash_set<std::string> awaited_;
  std::vector<uint64_t> dependents_;
  mutable std::map<uint64_t, std::vector<UnmetTarget>> failures_;
};

// Why a dependency can no longer be met.
struct Blame {
  std::string cause;
  bool unneeded = false;  // See Job::IsUnneeded.
};
Blame BlameFailure(const Dependency& dependency, const UnmetTarget& failure, bool is_array);
// The target has succeeded, or else was not needed.
Blame BlameNoFailure(const Dependency& dependency, bool succeeded);

// Cancels the held jobs of a submission, and the rest of their gang. With `members`, only those
// that have their indexes.
void CancelForDependency(Recorder& recorder, uint64_t number, const JobRange* members,
                         const Blame& blame);

}  // namespace berth
