#pragma once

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
  void SetVariable(std::string_view name, std::string_view value) const;

  Draft& draft_;
  int64_t tasks_ = 0;
  int64_t cpus_per_task_ = 0;
  bool has_srun_ = false;

  Options own_;
  Options options_;
};

}  // namespace berth
