#pragma once

#include <set>

#include "jobfile/job_options.h"

namespace berth {

// The flags of Slurm's sbatch that berth has a counterpart for, with Slurm's units.
class SbatchOptions {
 public:
  // Both must outlive it. What has no effect, but does no harm, is noted in `ignored`.
  SbatchOptions(Draft& draft, std::vector<std::string>& ignored);
  SbatchOptions(const SbatchOptions&) = delete;
  SbatchOptions& operator=(const SbatchOptions&) = delete;

  const Options& options() const { return options_; }
  // After the last directive: gives the job the variables that Slurm would.
  void Finish();
  // For each command, once the directives are in. An srun only runs its operands, once; one that
  // should do more is refused.
  Status CheckCommand(std::string_view line);

 private:
  Status Set(std::string_view name, std::string_view value) const;
  Status SetDependencies(std::string_view text) const;
  Status SetExport(std::string_view text) const;
  Status SetTasks(std::string_view text, int64_t& count);
  int64_t tasks() const { return tasks_ > 0 ? tasks_ : std::max<int64_t>(tasks_per_node_, 1); }
  Status CheckVariables(const std::string& code) const;
  void SetVariable(std::string_view name, std::string_view value) const;

  Draft& draft_;
  int64_t tasks_ = 0;
  int64_t tasks_per_node_ = 0;
  int64_t cpus_per_task_ = 0;
  std::set<std::string> assigned_;  // The variables that the script has set so far.
  bool has_srun_ = false;
  bool srun_goes_on_ = false;  // The last line ended with "srun \".

  Options own_;
  Options options_;
};

}  // namespace berth
