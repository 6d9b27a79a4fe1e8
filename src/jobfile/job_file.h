#pragma once

#include <string>
#include <string_view>

#include "jobfile/job_options.h"

namespace berth {

// Reads every document of a YAML or JSON file, in berth's own form or in Armada's. There is at
// least one job. Errors name the file, the line and the field.
Result<Drafts> ReadJobFile(const std::string& name, std::string_view bytes);

}  // namespace berth
