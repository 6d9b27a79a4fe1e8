// What makes the parts of a spec valid that are about sweeps, pipelines, retries and interaction.
// Errors start with the field.

#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "berth/v1/types.pb.h"
#include "model/validation/spec.h"

namespace berth {

// ValidateSpec calls it, once the rest is known to be valid.
Status ValidateWorkflow(const v1::JobSpec& spec);

Status ValidateMemoryGrowth(int64_t step_bytes, double factor);

// See JobSpec.stdout_path. `value_of` is asked for each letter that follows a "%".
Result<std::string> FillPath(std::string_view pattern,
                             const std::function<std::string(char)>& value_of);
Status ValidatePathPattern(std::string_view pattern);

}  // namespace berth
