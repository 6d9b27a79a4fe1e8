// How the new jobs of a retry differ from the old. See v1::RetryRequest.changes.
#pragma once

#include "base/status.h"
#include "berth/v1/api.pb.h"

namespace berth {

// Refuses changes that no retry can make. Their values are checked when the jobs are submitted.
Status ValidateRetryChanges(const v1::RetryRequest& request);

// Turns the spec of an old job into that of its retry. The request must be valid.
Status ApplyRetryChanges(const v1::RetryRequest& request, v1::JobSpec& spec);

bool ChangesPriority(const v1::RetryRequest& request);

}  // namespace berth
