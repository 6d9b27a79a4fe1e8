// What `run` and `logs` share.
#pragma once

#include <string>

#include "client/client.h"

namespace berth::cli {

// Copies a run's stdout and stderr to this process's, with `prefix` before each line. When it
// follows, it resumes after a lost connection.
Status CopyOutput(Client& client, v1::LogsRequest request, const std::string& prefix);

// The same for each run from `request.run()` on, until the job has ended. Returns the job then.
Result<v1::Job> FollowJob(Client& client, v1::LogsRequest request, const std::string& prefix);

}  // namespace berth::cli
