// Decides whether a failed job runs again, and has the commands on retry policies.
#pragma once

#include <optional>
#include <string>

#include "core/recorder.h"
#include "model/policy.h"

namespace berth {

inline constexpr const char* kGangIsIncomplete =
    "its gang cannot start again, because a member has already ended";

struct RetryVerdict {
  bool granted = false;
  std::string note;  // For the job's reason. Empty if the job has no retries at all.
  // The job's new template, if the retry gets more memory or avoids a node.
  std::optional<stored::Template> amended;
  Duration delay{};
};

// Decides about a job whose live run has failed, and whose `end` has been classified. The job's own
// retries and rules take precedence over its queue's policy, and a lost run never uses them up. No
// policy applies to a gang, whose members share their own retries.
RetryVerdict JudgeRetry(const State& state, const Policy& policy, const Job& job,
                        const v1::RunEnd& end);

// Replaces the policy of that name, if there is one.
Status StoreRetryPolicy(Recorder& recorder, const v1::RetryPolicy& retry_policy,
                        const std::string& author);
// Also removes the policy from the queues that name it. A missing policy is not an error.
void RemoveRetryPolicy(Recorder& recorder, const std::string& name, const std::string& author);

}  // namespace berth
