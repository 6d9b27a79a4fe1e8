// Copies jobs' output to the terminal, for `run` and `logs`.
#pragma once

#include <string>

#include "client/client.h"

namespace berth::cli {

// Copies a run's stdout and stderr to those of this process, with `prefix` before each line. If the
// request follows the output, it resumes after a lost connection. Returns how many bytes are
// missing because the node did not keep them.
Result<int64_t> CopyOutput(Client& client, v1::LogsRequest request, const std::string& prefix);

struct FollowedJob {
  v1::Job job;
  bool output_is_whole = true;  // No output of the last run is missing.
};

// Follows the output of each run from `request.run()` on, until the job has ended.
Result<FollowedJob> FollowJob(Client& client, v1::LogsRequest request, const std::string& prefix);

inline std::string RankPrefix(size_t rank) { return fmt::format("rank {}: ", rank); }

// Calls `follow` for each rank of a gang, on up to 256 threads with a client each. Any further
// ranks wait for a free thread. Returns when all calls have, with one of their errors if any
// failed.
Status ForEachRank(const Endpoint& server, size_t size,
                   const std::function<Status(Client&, size_t rank)>& follow);

}  // namespace berth::cli
