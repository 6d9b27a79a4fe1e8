// Converts a Mesos command task to a job spec.
#pragma once

#include "api/mesos/wire.h"
#include "berth/v1/types.pb.h"

namespace berth::mesos {

// The name of the init process that fetches a task's URIs.
inline constexpr const char* kFetchProcess = "fetch";

// Returns the task's spec, without its queue and resources. `memory_bytes` is the task's `mem`, or
// 0 if it has none. An error starts with the name of the field, and names the feature if berth does
// not support it.
Result<v1::JobSpec> SpecOf(const wire::TaskInfo& task, const std::string& framework_id,
                           int64_t memory_bytes);

// Converts to milliseconds, rounding up, and clamps the result between 0 and berth's longest
// duration.
int64_t MillisOf(const wire::DurationInfo& duration);

}  // namespace berth::mesos
