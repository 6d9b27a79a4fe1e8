// Translates the #SBATCH directives of Slurm's batch scripts.
#pragma once

#include <set>

#include "jobfile/job_options.h"

namespace berth {

// The flags of sbatch that have a counterpart in berth, in Slurm's syntax and units. Use one object
// for one script: apply its directives through options(), pass each command to CheckCommand, and
// then call Finish.
class SbatchOptions {
 public:
  // `draft` and `ignored` must outlive this object. Harmless flags that have no effect, such as
  // --mail-user, are appended to `ignored`.
  SbatchOptions(JobDraft& draft, std::vector<std::string>& ignored);
  SbatchOptions(const SbatchOptions&) = delete;
  SbatchOptions& operator=(const SbatchOptions&) = delete;

  const Options& options() const { return options_; }
  // Gives the job the environment variables that Slurm would set.
  void Finish();
  // Refuses a line of the script that would not work as it does under Slurm. berth's srun only runs
  // its operands, once, so an srun with flags or for several tasks is refused. So is the use of a
  // SLURM_ variable that berth does not set.
  Status CheckCommand(std::string_view line);

 private:
  Status Set(std::string_view name, std::string_view value) const;
  Status SetDependencies(std::string_view text) const;
  Status SetExport(std::string_view text) const;
  Status SetTasks(std::string_view text, int64_t& count);
  int64_t tasks() const { return tasks_ > 0 ? tasks_ : std::max<int64_t>(tasks_per_node_, 1); }
  Status CheckVariables(const std::string& code) const;
  void SetVariable(std::string_view name, std::string_view value) const;

  JobDraft& draft_;
  int64_t tasks_ = 0;
  int64_t tasks_per_node_ = 0;
  int64_t cpus_per_task_ = 0;
  std::set<std::string> assigned_;  // The variables that the script has set so far.
  bool has_srun_ = false;
  bool srun_continues_ = false;  // The previous line ended with "srun \", so this one continues it.

  Options job_options_;
  Options options_;
};

}  // namespace berth
