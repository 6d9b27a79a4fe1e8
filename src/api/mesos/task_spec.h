// A command task as a job.
#pragma once

#include "api/mesos/wire.h"
#include "berth/v1/types.pb.h"

namespace berth::mesos {

// The name of the init process that fetches a task's URIs.
inline constexpr const char* kFetchProcess = "fetch";

// All but its queue and resources. `memory_bytes` is what it asks for, and 0 if it names none.
// An error starts with the field, and says what berth lacks if that is the cause.
Result<v1::JobSpec> SpecOf(const wire::TaskInfo& task, const std::string& framework_id,
                           int64_t memory_bytes);

// Rounded up, and within berth's limits.
int64_t MillisOf(const wire::DurationInfo& duration);

}  // namespace berth::mesos
