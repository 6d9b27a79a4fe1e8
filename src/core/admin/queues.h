// Commands on queues.
#pragma once

#include <string>

#include "berth/v1/api.pb.h"
#include "core/recorder.h"
#include "model/policy.h"

namespace berth {

// Null if it is missing or closed.
const Queue* FindOpenQueue(const State& state, const std::string& name);
// The same, with a kNotFound that suggests a similar name, or the command that makes the queue.
Result<const Queue*> FindQueue(const State& state, const std::string& name);

// Also makes the queues above it that are missing.
Result<v1::Queue> AddQueue(Recorder& recorder, const Policy& policy, v1::Queue queue,
                           const std::string& author);
Result<v1::Queue> ChangeQueue(Recorder& recorder, const Policy& policy,
                              const v1::UpdateQueueRequest& change, const std::string& author);
// Makes the queue, or replaces all of its settings. Its limits may name any class.
Result<v1::Queue> StoreQueue(Recorder& recorder, v1::Queue queue, const std::string& author);

enum class IfBusy { kRefuse, kClose };
Status RemoveQueue(Recorder& recorder, const std::string& name, const std::string& author,
                   IfBusy if_busy);
// Those whose last job has gone.
void RemoveClosedQueues(Recorder& recorder);

}  // namespace berth
