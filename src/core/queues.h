// Commands on queues.
#pragma once

#include <string>

#include "berth/v1/api.pb.h"
#include "core/recorder.h"
#include "model/policy.h"

namespace berth {

// kNotFound suggests a similar name, or the command that makes the queue.
Result<const Queue*> FindQueue(const State& state, const std::string& name);

// Also makes the queues above it that are missing.
Result<v1::Queue> AddQueue(Recorder& recorder, const Policy& policy, v1::Queue queue,
                           const std::string& author);
Result<v1::Queue> ChangeQueue(Recorder& recorder, const Policy& policy,
                              const v1::UpdateQueueRequest& change, const std::string& author);
Status RemoveQueue(Recorder& recorder, const std::string& name, const std::string& author);

}  // namespace berth
