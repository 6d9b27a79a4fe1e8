// The one mechanism by which a failed job runs again, and the commands on retry policies.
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
  std::string note;  // For the job's reason; empty if no retry was in question.
  std::optional<stored::Template> amended;
  Duration delay{};
};

// For a job whose live run has failed, and has been classified. Its own retries and rules come
// before any policy, and never count a loss. A gang has only those, and shares them.
RetryVerdict JudgeRetry(const State& state, const Policy& policy, const Job& job,
                        const v1::RunEnd& end);

// Replaces the policy of that name, if there is one.
Status StoreRetryPolicy(Recorder& recorder, const v1::RetryPolicy& retry_policy,
                        const std::string& author);
// Takes it off the queues that name it. A missing one is no error.
void RemoveRetryPolicy(Recorder& recorder, const std::string& name, const std::string& author);

}  // namespace berth
