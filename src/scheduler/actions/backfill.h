// The action that starts an account's other jobs while its head job waits.
#pragma once

#include <optional>

#include "scheduler/actions/allocate.h"

namespace berth::scheduler {

// Finds the account's first job by deadline that can start now, and fills in the plan as
// AllocateAction does. The next call resumes where this one stopped, unless resources or quotas
// have been freed meanwhile. It stops at the first job after `until` that may fit, and leaves that
// in WaitingJobs::backfill_from.
std::optional<Candidate> Backfill(PassContext& pass, ShareNode& account, AllocateAction& allocate,
                                  const JobOrderKey& until, Plan& plan);

}  // namespace berth::scheduler
