// What jobs have used, against what they asked for.

#pragma once

#include "berth/v1/api.pb.h"
#include "model/job.h"

namespace berth {

void AddUse(const Job& job, v1::Use& use);

// From the job's state, spec and use.
void AddAdvice(v1::Job& job);

}  // namespace berth
