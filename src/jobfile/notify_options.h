// The job flag --notify, and Slurm's --mail-type.
#pragma once

#include <string>
#include <vector>

#include "jobfile/job_options.h"

namespace berth {

// Part of JobOptions.
Options NotifyOptions(JobDraft& draft);

// Adds the events of `#SBATCH --mail-type`. Slurm's scripts must run on a server that sends no
// notices too, so these are only asked for as Notify.best_effort. The types that have no
// counterpart are appended to `ignored`.
Status ApplyMailType(std::string_view text, v1::JobSpec& spec, std::vector<std::string>& ignored);

// In the form of the flag. Empty if there are no events.
std::string FormatNotify(const v1::Notify& notify);

}  // namespace berth
