// Folders that runs have to themselves. See JobSpec.sandbox. `folder` is the agent's.
#pragma once

#include "agent/host/accounts.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/time.h"

namespace berth {

// It is the account's, and has the links "stdout" and "stderr" to the run's output.
Result<Path> MakeSandbox(const Path& folder, RunId run, const Account& account);

// After its run has ended, if it has one.
void RetireSandbox(const Path& folder, RunId run);

// Deletes those that were retired before then.
void SweepSandboxes(const Path& folder, Time before);

}  // namespace berth
