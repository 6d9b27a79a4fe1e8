// Reads the job files that `berth submit` takes.
#pragma once

#include <string>
#include <string_view>

#include "jobfile/job_options.h"

namespace berth {

// Reads every document of a YAML or JSON file, in berth's format or Armada's. On success there is
// at least one job. Errors name the file, the line and the field.
Result<JobDrafts> ReadJobFile(const std::string& name, std::string_view bytes);

}  // namespace berth
