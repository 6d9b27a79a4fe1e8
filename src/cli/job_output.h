// What `run` and `logs` share.
#pragma once

#include <string>

#include "client/client.h"

namespace berth::cli {

// Copies a run's stdout and stderr to this process's, with `prefix` before each line. When it
// follows, it resumes after a lost connection. Returns how many bytes the node had not kept.
Result<int64_t> CopyOutput(Client& client, v1::LogsRequest request, const std::string& prefix);

struct FollowedJob {
  v1::Job job;
  bool output_is_whole = true;  // Of its last run.
};

// The same for each run from `request.run()` on, until the job has ended.
Result<FollowedJob> FollowJob(Client& client, v1::LogsRequest request, const std::string& prefix);

inline std::string RankPrefix(size_t rank) { return fmt::format("rank {}: ", rank); }

// Calls `follow` for the members of a gang side by side, each with a client of its own, and returns
// the first error. Beyond 256 members, the rest take their turn.
Status ForEachRank(const Endpoint& server, size_t size,
                   const std::function<Status(Client&, size_t rank)>& follow);

}  // namespace berth::cli
