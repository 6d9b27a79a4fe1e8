#pragma once

#include "jobfile/job_options.h"

namespace berth {

// The flags of Slurm's sbatch that berth has a counterpart for, with Slurm's units.
class SbatchOptions {
 public:
  explicit SbatchOptions(Draft& draft);
  SbatchOptions(const SbatchOptions&) = delete;
  SbatchOptions& operator=(const SbatchOptions&) = delete;

  const Options& options() const { return options_; }

 private:
  Status Set(std::string_view name, std::string_view value) const;

  Options own_;
  Options options_;
};

}  // namespace berth
