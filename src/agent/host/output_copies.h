#pragma once

#include <array>

#include "agent/host/accounts.h"
#include "base/files.h"
#include "berth/agent/agent.pb.h"

namespace berth {

// The files of JobSpec.stdout_path and stderr_path, by Stream; either may be missing. They are
// opened as the account, for appending, and their folders are made. Only for a process with one
// thread.
Result<std::array<Fd, 2>> OpenOutputCopies(const agent::Launch& launch, const Account& account);

}  // namespace berth
